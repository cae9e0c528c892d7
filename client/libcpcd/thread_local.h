/*
 * Loads a thread's 64-bit variable through a TLS descriptor, which takes a third of the instructions of x86-64's
 * default way. The variable must be hidden, and marked as used.
 */
#pragma once

#if defined(__x86_64__) && defined(__LP64__)
/* The call must spare the red zone, and before 2.40 glibc's may clobber vector registers. */
#define LOAD_THREAD_LOCAL(variable)                                                                                    \
	({                                                                                                                 \
		__typeof__(variable) value_;                                                                                   \
		__asm__ volatile("add $-128, %%rsp\n\t"                                                                        \
		                 "lea " #variable "@tlsdesc(%%rip), %%rax\n\t"                                                 \
		                 "call *" #variable "@tlscall(%%rax)\n\t"                                                      \
		                 "sub $-128, %%rsp\n\t"                                                                        \
		                 "mov %%fs:(%%rax), %%rax"                                                                     \
		                 : "=a"(value_)                                                                                \
		                 :                                                                                             \
		                 : "cc", "memory", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8",     \
		                   "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");                              \
		value_;                                                                                                        \
	})
#else
#define LOAD_THREAD_LOCAL(variable) (variable)
#endif
