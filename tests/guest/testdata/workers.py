"""Usage: workers.py LIBRARY PES [ROUTINE]. Asks what needs no PE, calls ROUTINE if given, and forks a job's PEs."""

import ctypes
import multiprocessing
import sys

shmem = ctypes.CDLL(sys.argv[1])
pes = int(sys.argv[2])
logged = []


@ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_char_p)
def logger(level, message):
    logged.append(message)


def describe(get_name, get_version):
    name, major, minor = ctypes.create_string_buffer(256), ctypes.c_int(), ctypes.c_int()
    get_name(name)
    get_version(ctypes.byref(major), ctypes.byref(minor))
    return name.value.split()[0], major.value, minor.value


def work(rank, ids):
    unique_id = ctypes.create_string_buffer(4096)
    if rank == 0:
        assert shmem.shmemx_get_uniqueid(unique_id) == 0
        for _ in range(pes - 1):
            ids.put(unique_id.raw)
    else:
        unique_id.raw = ids.get()
    assert shmem.shmemx_init_uniqueid(unique_id, rank, pes, 0, None) == 0
    assert shmem.aclshmemx_init_attr(0, None) != 0 and len(logged) == 1, "the parent's logger hears of a mistake"
    shmem.shmem_finalize()
    sys.stdout.write(f"PE {shmem.shmem_my_pe()} of {shmem.shmem_n_pes()} passed\n")


assert describe(shmem.shmem_info_get_name, shmem.shmem_info_get_version) == (b"goshmem", 1, 6)
assert describe(shmem.aclshmem_info_get_name, shmem.aclshmem_info_get_version) == (b"ACLSHMEM", 1, 1)
initialized = ctypes.c_int(1)
shmem.shmem_query_initialized(ctypes.byref(initialized))
assert initialized.value == 0 and shmem.aclshmemx_init_status() == 0
assert shmem.aclshmem_my_pe() == shmem.aclshmem_n_pes() == -1
assert shmem.aclshmemx_set_log_level(3) == shmem.aclshmemx_set_extern_logger(logger) == 0
assert shmem.aclshmemx_set_conf_store_tls(False, None, 0) == 0
for routine in sys.argv[3:]:
    getattr(shmem, routine)(ctypes.create_string_buffer(4096))

context = multiprocessing.get_context("fork")
queue = context.SimpleQueue()
workers = [context.Process(target=work, args=(rank, queue)) for rank in range(pes)]
for worker in workers:
    worker.start()
for worker in workers:
    worker.join()
sys.exit(any(worker.exitcode for worker in workers))
