/* Serves N/msr and N/cpuid as the kernel's drivers do. A slow access is answered later, and delays no other. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Gives the descriptor to poll, or a negative errno. */
int filesystem_mount(const char *directory);
void filesystem_unmount(void);

/* Serves one request. False once the file system is gone. */
bool filesystem_serve(void);

/* Answers the slow accesses that are due. Gives the time of the next one, or UINT64_MAX. */
uint64_t filesystem_answer_due(void);

/* Lets this many more writes through, and holds back all after them. */
void filesystem_hold_after(uint64_t n_writes);
bool filesystem_is_holding(void);
/* Fails the writes that were held back, with no effect on the registers, and holds no more. */
void filesystem_drop_held(void);
