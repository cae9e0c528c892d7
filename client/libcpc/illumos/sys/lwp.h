/* The threads of illumos, which are Linux's. Link with `pkg-config --libs cpc`. */
#ifndef CPC_SYS_LWP_H
#define CPC_SYS_LWP_H

#ifdef __cplusplus
extern "C" {
#endif

/* Signed, unlike that of illumos, since glibc has the same name in <sys/procfs.h>. */
typedef int lwpid_t;

/* The calling thread's Linux thread id. */
lwpid_t _lwp_self(void);

#ifdef __cplusplus
}
#endif

#endif
