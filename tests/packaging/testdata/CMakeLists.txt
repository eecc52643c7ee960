cmake_minimum_required(VERSION 3.13)
project(rings C CXX)
find_package(SHMEM 0.1 REQUIRED)

add_executable(ring-c ring.c)
add_executable(ring-cpp ring.cpp)
add_executable(device device.c)
target_link_libraries(ring-c SHMEM::shmem)
target_link_libraries(ring-cpp SHMEM::shmem)
target_link_libraries(device SHMEM::cann SHMEM::emulator)

# A program with a kernel, on the imitation of CANN SHMEM's headers that SHMEM_CANN_HEADERS names.
set(recipe ${SHMEM_CANN_HEADERS}/../recipe)
add_executable(kernels ${recipe}/kernel.cpp ${recipe}/host.cpp ${recipe}/main.cpp)
set_source_files_properties(${recipe}/kernel.cpp PROPERTIES COMPILE_DEFINITIONS __CCE_AICORE__)
target_link_libraries(kernels SHMEM::ascendc SHMEM::emulator)

install(TARGETS ring-c ring-cpp device DESTINATION bin)

enable_testing()
add_test(NAME ring COMMAND SHMEM::shmemrun -np 8 $<TARGET_FILE:ring-c>)
