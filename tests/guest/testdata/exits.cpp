// Usage: exits PES ENDING ACTIVITY HANDLER LINES. Every PE leaves text in the buffers of stdout, cout, a FILE and a
// global ofstream. PE 0 then ends the job in the way that ENDING names, while the others are at ACTIVITY.
#include <shmem.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <map>
#include <mutex>
#include <string>
#include <thread>

static std::ofstream cxx_file; // first, so that it is destroyed after everything that may go wrong
static std::string handler;
static long word;

static std::map<int, std::string> table;

static void compute() {
    for (int key = 0;; key = (key + 1) % 5000) {
        table[key] = std::string(100, 'x');
        table.erase((key + 2500) % 5000);
    }
}

static class Worker {
    std::mutex mutex;
    std::condition_variable wake;
    bool done = false;
    std::thread thread;

public:
    void start() {
        thread = std::thread([this] {
            std::unique_lock<std::mutex> lock(mutex);
            wake.wait(lock, [this] { return done; });
        });
    }
    ~Worker() {
        if (!thread.joinable()) return;
        mutex.lock();
        done = true;
        mutex.unlock();
        wake.notify_one();
        thread.join();
    }
} worker;

static void at_exit() {
    static long sum;
    if (handler == "reduces" && !shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &sum, &word, 1)) abort();
    if (handler == "is_slow_elsewhere" && shmem_my_pe()) usleep(1500000);
    if (handler == "closes_a_pipe") pclose(popen("sleep 3", "w"));
    if (handler == "cleans_up") {
        shmem_barrier_all();
        shmem_finalize();
    }
    std::cout << "handler " << shmem_my_pe() << "\n";
    if (handler == "waits") shmem_long_wait_until(&word, SHMEM_CMP_EQ, -1);
    if (handler == "errs") shmem_long_p(&word, 1, -5);
    if (handler == "ends_again") shmem_global_exit(9);
    if (handler == "crashes") raise(SIGSEGV);
    while (handler == "blocks") pause();
}

// Returns once a thread holds the lock of a stream that never has anything to read.
static void block_in(FILE *stream) {
    int ends[2];
    if (pipe(ends) || dup2(ends[0], fileno(stream)) < 0) abort();
    std::thread([stream] { fgetc(stream); }).detach();
    while (!ftrylockfile(stream)) {
        funlockfile(stream);
        usleep(1000);
    }
}

// Blocks in the middle of a write that nobody reads.
static void write_to_nobody() {
    static char bytes[1 << 20];
    int ends[2];
    if (pipe(ends)) abort();
    for (FILE *stream = fdopen(ends[1], "w");;) fwrite(bytes, 1, sizeof bytes, stream);
}

// Holds a lock that a destructor needs.
static void guard() {
    static struct Guarded {
        std::mutex mutex;
        ~Guarded() { std::lock_guard<std::mutex> lock(mutex); }
    } guarded;
    for (;;) {
        std::lock_guard<std::mutex> lock(guarded.mutex);
        usleep(1000);
    }
}

static void block_signals() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
}

static void end_job(const std::string &ending) {
    if (ending == "mistake") shmem_long_p(&word, 1, 99);
    else if (ending == "thread") std::thread(shmem_global_exit, 3).join();
    else if (ending == "handler") atexit([] { shmem_global_exit(3); });
    else shmem_global_exit(std::stoi(ending));
}

int main(int argc, char **argv) {
    if (argc != 6) return 99;
    std::string ending = argv[2], activity = argv[3];
    handler = argv[4];
    std::ios::sync_with_stdio(false);
    if (activity == "reads") block_in(stdin);
    shmem_init();
    if (shmem_n_pes() != atoi(argv[1])) return 99;
    int me = shmem_my_pe();
    cxx_file.open("cxx." + std::to_string(me));
    cxx_file << "ofstream " << me << "\n";
    fprintf(fopen(("c." + std::to_string(me)).c_str(), "w"), "FILE %d\n", me);
    static char room[1 << 20];
    setvbuf(stdout, room, _IOFBF, sizeof room);
    for (int lines = atoi(argv[5]); lines > 0; lines--) printf("stdout %d\n", me);
    std::cout << "cout " << me << "\n";
    atexit(at_exit);
    if (handler == "joins") worker.start();
    if (activity == "computes_in_thread") std::thread(compute).detach();
    if (activity == "writes_to_nobody") std::thread(write_to_nobody).detach();
    if (activity == "holds_a_lock") std::thread(guard).detach();
    if (activity == "blocks_signals") block_signals();
    if (activity == "reads" && ending != "none") block_in(fopen("/dev/null", "r"));
    shmem_barrier_all();

    if (ending == "none") {
        shmem_finalize();
        return 0;
    }
    if (me == 0 || activity == "ends_too") {
        end_job(ending);
        return 0;
    }
    if (activity == "returns") return 0;
    if (activity == "computes") compute();
    while (activity == "spins") shmem_long_g(&word, 0);
    if (activity == "sleeps") sleep(1000);
    else if (activity == "finalizes") shmem_finalize();
    else shmem_barrier_all();
    std::cout << "PE " << me << " outlived the job" << std::endl;
}
