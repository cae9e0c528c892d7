/*
 * Control of another process, for cpc_bind_pctx(): the interface of illumos's libpctx, on ptrace. Link with
 * `pkg-config --libs cpc`. The thread that makes a handle must be the one that runs and releases it.
 */
#ifndef LIBPCTX_H
#define LIBPCTX_H

#include <fcntl.h>
#include <stdarg.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef unsigned int uint_t;

/* glibc hides it from strict ISO C. */
#if defined(__GLIBC__) && !defined(__id_t_defined)
typedef __id_t id_t;
#define __id_t_defined
#endif

typedef struct __pctx pctx_t;

/* Hears of failures, if `verbose` was not 0. NULL stands for one that writes to standard error. */
typedef void pctx_errfn_t(const char *fn, const char *fmt, va_list ap);

/* Launch a program, or attach to a process, and hold it stopped. `arg` goes to every callback. NULL on failure. */
pctx_t *pctx_create(const char *filename, char *const *argv, void *arg, int verbose, pctx_errfn_t *errfn);
pctx_t *pctx_capture(pid_t pid, void *arg, int verbose, pctx_errfn_t *errfn);

typedef enum {
	PCTX_NULL_EVENT = 0,
	PCTX_SYSC_EXEC_EVENT = 1,
	PCTX_SYSC_FORK_EVENT = 2,
	PCTX_SYSC_EXIT_EVENT = 3,
	PCTX_SYSC_LWP_CREATE_EVENT = 4,
	PCTX_INIT_LWP_EVENT = 5,
	PCTX_FINI_LWP_EVENT = 6,
	PCTX_SYSC_LWP_EXIT_EVENT = 7
} pctx_event_t;

/*
 * A new thread gives init, then create; one that ends by itself gives fini, then lwp_exit. An exec gives fini for each
 * thread, exec, then init. The end gives fini for each thread, then exit. A result other than 0 ends pctx_run().
 */
typedef int pctx_sysc_execfn_t(pctx_t *pctx, pid_t pid, id_t lwpid, char *command, void *arg);
typedef void pctx_sysc_forkfn_t(pctx_t *pctx, pid_t pid, id_t lwpid, pid_t child, void *arg);
typedef void pctx_sysc_exitfn_t(pctx_t *pctx, pid_t pid, id_t lwpid, int status, void *arg);
typedef int pctx_sysc_lwp_createfn_t(pctx_t *pctx, pid_t pid, id_t lwpid, void *arg);
typedef int pctx_init_lwpfn_t(pctx_t *pctx, pid_t pid, id_t lwpid, void *arg);
typedef int pctx_fini_lwpfn_t(pctx_t *pctx, pid_t pid, id_t lwpid, void *arg);
typedef int pctx_sysc_lwp_exitfn_t(pctx_t *pctx, pid_t pid, id_t lwpid, void *arg);

/* Takes pairs of an event and its callback, then PCTX_NULL_EVENT. */
int pctx_set_events(pctx_t *pctx, ...);

/*
 * Lets the process run. Every `msec` milliseconds (0: never) it is stopped, and `tick` is called for each thread.
 * Gives 0 at its exit, after `nsamples` ticks (0: no limit) or after cpc_terminate(); else -1.
 */
int pctx_run(pctx_t *pctx, uint_t msec, uint_t nsamples, int (*tick)(pctx_t *pctx, pid_t pid, id_t lwpid, void *arg));

/* Unbinds the process's sets. A captured process goes on; a launched one is killed. */
void pctx_release(pctx_t *pctx);

#ifdef __cplusplus
}
#endif

#endif
