"""Uses the library through ctypes, beside Python's own threads, signals and children."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time

threading.Thread(target=threading.Event().wait, daemon=True).start()
shmem = ctypes.CDLL(sys.argv[2])
os.environ["SHMEM_SYMMETRIC_SIZE"] = "32m"
shmem.shmem_init()
me, npes = shmem.shmem_my_pe(), shmem.shmem_n_pes()
assert npes == int(sys.argv[1])

capacity, allocated = ctypes.c_size_t(), ctypes.c_size_t()
shmem.shmemx_query_heap(ctypes.byref(capacity), ctypes.byref(allocated))
assert 32 << 20 <= capacity.value < 40 << 20, capacity

ticks = []
signal.signal(signal.SIGALRM, lambda *_: ticks.append(1))
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
shmem.shmem_calloc.restype = ctypes.POINTER(ctypes.c_long)
for turn in range(40):
    block = shmem.shmem_calloc(ctypes.c_size_t(1), ctypes.c_size_t(8))
    shmem.shmem_long_p(block, ctypes.c_long(turn + me), (me + 1) % npes)
    shmem.shmem_barrier_all()
    assert block[0] == turn + (me - 1) % npes
    shmem.shmem_free(block)
while not ticks:
    time.sleep(0.001)
signal.setitimer(signal.ITIMER_REAL, 0)

try:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(20)
    sys.exit("Ctrl-C was lost")
except KeyboardInterrupt:
    pass

assert subprocess.check_output(["echo", "child"]) == b"child\n"
shmem.shmem_finalize()
print(f"PE {me} of {npes} passed")
