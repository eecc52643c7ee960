# find_package(SHMEM) gives:
#   SHMEM::shmem      the library and its headers
#   SHMEM::cann       the same with CANN SHMEM's headers in front, as with shmemcc --cann
#   SHMEM::ascendc    the same with the headers of the CANN SHMEM in SHMEM_CANN_HEADERS, as with shmemcc --cann-headers
#   SHMEM::emulator   the stand-in for the Ascend runtime, as with shmemcc --emulate-npu
#   SHMEM::shmemrun   the launcher, for add_test
if(TARGET SHMEM::shmem)
  return()
endif()

# The .deb and the .rpm put a link to this folder on CMake's search path.
get_filename_component(_shmem_root "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(_shmem_root "${_shmem_root}/../../.." ABSOLUTE)

# CMake drops its own run path when it installs a program, and keeps one that is given as an option.
function(_shmem_import target root library)
  get_filename_component(folder "${root}/${library}" DIRECTORY)
  add_library(${target} SHARED IMPORTED)
  set_target_properties(${target} PROPERTIES
    IMPORTED_LOCATION "${root}/${library}"
    INTERFACE_INCLUDE_DIRECTORIES "${root}/include"
    INTERFACE_LINK_OPTIONS "LINKER:-rpath,${folder}"
    INTERFACE_LINK_LIBRARIES m)
endfunction()

_shmem_import(SHMEM::shmem "${_shmem_root}" lib/libshmem.so)
_shmem_import(SHMEM::emulator "${_shmem_root}/lib/goshmem/emulator" lib64/libacl_rt.so)

add_library(SHMEM::cann INTERFACE IMPORTED)
set_target_properties(SHMEM::cann PROPERTIES
  INTERFACE_INCLUDE_DIRECTORIES "${_shmem_root}/include/cann"
  INTERFACE_LINK_LIBRARIES SHMEM::shmem)

if(SHMEM_CANN_HEADERS)
  get_filename_component(_shmem_cann "${SHMEM_CANN_HEADERS}" ABSOLUTE)
  if(EXISTS "${_shmem_cann}/shmem/include/device/shmem_def.h")
    string(APPEND _shmem_cann /shmem)
  elseif(NOT EXISTS "${_shmem_cann}/include/device/shmem_def.h")
    message(FATAL_ERROR "SHMEM_CANN_HEADERS=${SHMEM_CANN_HEADERS} lacks include/device/shmem_def.h. "
      "Name the top folder of a checkout or installation of CANN SHMEM")
  endif()
  add_library(SHMEM::ascendc INTERFACE IMPORTED)
  set_target_properties(SHMEM::ascendc PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${_shmem_root}/include/ascendc"
    INTERFACE_LINK_LIBRARIES SHMEM::shmem)
  foreach(_shmem_folder include src/device src/device_simt src)
    if(EXISTS "${_shmem_cann}/${_shmem_folder}")
      set_property(TARGET SHMEM::ascendc APPEND PROPERTY INTERFACE_INCLUDE_DIRECTORIES "${_shmem_cann}/${_shmem_folder}")
    endif()
  endforeach()
  unset(_shmem_cann)
endif()

add_executable(SHMEM::shmemrun IMPORTED)
set_target_properties(SHMEM::shmemrun PROPERTIES IMPORTED_LOCATION "${_shmem_root}/bin/shmemrun")

unset(_shmem_root)
