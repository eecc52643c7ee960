/* Usage: unflushed LINES ENDING. Every PE leaves lines in its buffer, and the last then ends the job. */
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    enum { BUFFER = 16 << 20 };
    if (argc != 3 || setvbuf(stdout, malloc(BUFFER), _IOFBF, BUFFER)) return 99;
    shmem_init();
    int me = shmem_my_pe(), n = shmem_n_pes(), dies = me == n - 1 && !strcmp(argv[2], "dies");
    for (int i = 0; !dies && i < atoi(argv[1]); i++) printf("line of PE %d of %d\n", me, n);
    fprintf(stderr, "holding %d %d\n", me, (int)getpid());
    shmem_barrier_all();
    if (dies) _exit(5);
    if (me == n - 1) shmem_global_exit(atoi(argv[2]));
    shmem_barrier_all();
    return 99;
}
