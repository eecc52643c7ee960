// Usage: prints STREAM. One thread prints numbered lines without end, and another ends the job. That one reports on stderr
// how many lines had been printed by then.
#include <shmem.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <iostream>
#include <string>
#include <thread>

static std::atomic<long> printed;

static void end_job() {
    while (printed < 1000) usleep(100);
    usleep(20000); // to let a pipe fill
    fprintf(stderr, "%ld", printed.load());
    shmem_global_exit(0);
}

int main(int argc, char **argv) {
    if (argc != 2) return 99;
    std::string stream = argv[1];
    std::ios::sync_with_stdio(false);
    shmem_init();
    if (shmem_n_pes() != 1) return 99;
    std::thread(end_job).detach();
    for (long line = 0;; printed = ++line) {
        if (stream == "stdout") printf("%ld\n", line);
        else if (stream == "cout") std::cout << line << '\n';
        else std::cout << line << std::endl;
    }
}
