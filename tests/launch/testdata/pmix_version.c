#include <stdio.h>

const char *PMIx_Get_version(void);

int main(void) { return puts(PMIx_Get_version()) < 0; }
