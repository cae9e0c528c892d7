/* The CPUs, as illumos shows them. A failure gives -1 and errno. Link with `pkg-config --libs cpc`. */
#ifndef CPC_SYS_PROCESSOR_H
#define CPC_SYS_PROCESSOR_H

#include <sys/procset.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef CPC_HAS_PROCESSORID_T
#define CPC_HAS_PROCESSORID_T
typedef int processorid_t;
#endif

/* A CPU of Linux is only ever in the first two states. */
#define P_OFFLINE 1
#define P_ONLINE 2
#define P_STATUS 3
#define P_FAULTED 4
#define P_POWEROFF 5
#define P_NOINTR 6
#define P_SPARE 7

#define PBIND_NONE (-1)
#define PBIND_QUERY (-2)

/* Gives the CPU's state. EINVAL: there is no such CPU. EPERM: `flag` asks for another state, which is not supplied. */
int p_online(processorid_t cpu, int flag);

/*
 * Keeps a thread of this process (P_LWPID) or all threads of a process (P_PID) on one CPU, or lets them run on all. If
 * `earlier` is not NULL, it gets the one CPU that the task could run on before, or else PBIND_NONE.
 */
int processor_bind(int idtype, id_t id, processorid_t cpu, processorid_t *earlier);

/* The CPU that the calling thread is on. */
processorid_t getcpuid(void);

#ifdef __cplusplus
}
#endif

#endif
