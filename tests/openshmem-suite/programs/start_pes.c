/* start_pes ignores its argument and a repeat, and implies a collective finalize when the process exits. */
#include "suite.h"

static long last_word;

int main(int argc, char **argv) {
    start_pes(12345);
    start_pes(0);
    suite_join(argc, argv);
    /* The others have left main by now, but must stay within reach. */
    if (me == 0) sleep_microseconds(50000);
    for (int pe = 0; me == 0 && pe < npes; pe++) {
        shmem_long_p(&last_word, 7 + pe, pe);
        shmem_quiet();
        CHECK_EQUAL(shmem_long_g(&last_word, pe), 7 + pe);
    }
    return suite_passed();
}
