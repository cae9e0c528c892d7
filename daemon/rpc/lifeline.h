/* A word of shared memory that the kernel marks when the daemon ends, so that clients see that with no system call. */
#pragma once

/*
 * A descriptor through which the word can only be read, or -1 where the kernel cannot do this. The first call must
 * come from the thread that lives as long as the daemon, and that thread can then use no robust mutex.
 */
int lifeline_fd(void);
