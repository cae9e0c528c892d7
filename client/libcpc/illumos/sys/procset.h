/* How illumos names tasks to processor_bind(). P_PID and idtype_t are the system's own. */
#ifndef CPC_SYS_PROCSET_H
#define CPC_SYS_PROCSET_H

#include <sys/types.h>
#include <sys/wait.h>

/* glibc hides them from strict ISO C. */
#if defined(__GLIBC__) && !defined(__id_t_defined)
typedef __id_t id_t;
#define __id_t_defined
#endif
#if defined(__GLIBC__) && !defined(__USE_XOPEN_EXTENDED) && !defined(__USE_XOPEN2K8)
#define P_PID 1
#endif

#define P_LWPID 8

/* The calling thread or process. */
#define P_MYID (-1)

#endif
