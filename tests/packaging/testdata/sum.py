import goshmem

goshmem.init()
me, n = goshmem.my_pe(), goshmem.n_pes()
total = goshmem.zeros(1, "int64")
goshmem.atomic_add(total, me, 0)
goshmem.barrier_all()
if me == 0:
    print(f"{n} PEs, sum {goshmem.atomic_fetch(total, 0)}")
goshmem.finalize()
