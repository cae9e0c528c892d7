/*
 * libcpc: the CPU performance counter interface of illumos, versions 2 and 1, on cpcd. Build with
 * `pkg-config --cflags --libs cpc`. docs/libcpc.md lists every difference from the original.
 *
 * Unless it says otherwise, a call gives 0, or -1 with errno set; one that makes an object gives NULL on failure.
 */
#ifndef LIBCPC_H
#define LIBCPC_H

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/types.h>
#include <ucontext.h>

#include <libpctx.h>

/* For gethrtime(), which a program must never call undeclared. */
#include <sys/time.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A portable program may have a macro of this name. */
#if !defined(hrtime_t) && !defined(CPC_HAS_HRTIME_T)
#define CPC_HAS_HRTIME_T
typedef long long hrtime_t;
#endif

#ifndef CPC_HAS_PROCESSORID_T
#define CPC_HAS_PROCESSORID_T
typedef int processorid_t;
#endif

/* The signal of an overflow notice, which Linux uses for nothing else, and its si_code: the kernel's POLL_HUP. */
#ifndef SIGEMT
#define SIGEMT SIGSTKFLT
#endif
#define EMT_CPCOVF 6

#define CPC_VER_NONE 0
#define CPC_VER_1 1
#define CPC_VER_CURRENT 2

/* Bind flags. The second belongs to version 1. */
#define CPC_BIND_LWP_INHERIT 0x1
#define CPC_BIND_EMT_OVF 0x2
#define CPC_SET_ALL_FLAGS 0x1

/* Request flags. */
#define CPC_OVF_NOTIFY_EMT 0x1
#define CPC_COUNT_USER 0x2
#define CPC_COUNT_SYSTEM 0x4
#define CPC_COUNT_HV 0x8
#define CPC_COUNT_SAMPLE_MODE 0x10

#define CPC_CAP_OVERFLOW_INTERRUPT 0x1
#define CPC_CAP_OVERFLOW_PRECISE 0x2

#define CPC_MAX_EVENT_LEN 512
#define CPC_MAX_ATTR_LEN 32
#define CPC_MAX_IMPL_NAME 512
#define CPC_MAX_CPUREF 1024

/* Subcodes, which only the error handler sees. */
#define CPC_INVALID_EVENT 1
#define CPC_INVALID_PICNUM 2
#define CPC_INVALID_ATTRIBUTE 3
#define CPC_ATTRIBUTE_OUT_OF_RANGE 4
#define CPC_RESOURCE_UNAVAIL 5
#define CPC_PIC_NOT_CAPABLE 6
#define CPC_REQ_INVALID_FLAGS 7
#define CPC_CONFLICTING_REQS 8
#define CPC_ATTR_REQUIRES_PRIVILEGE 9
#define CPC_PBIND_FAILED 10
#define CPC_HV_NO_ACCESS 11

/* ---- Version 2: handles and discovery */

typedef struct __cpc cpc_t;
typedef struct __cpc_set cpc_set_t;
typedef struct __cpc_buf cpc_buf_t;

typedef struct {
	char *ca_name;
	uint64_t ca_val;
} cpc_attr_t;

typedef void cpc_errhndlr_t(const char *fn, int subcode, const char *fmt, va_list ap);

/* `ver` is CPC_VER_CURRENT. ENOSYS: no daemon answers. Closing destroys the handle's sets and buffers. */
cpc_t *cpc_open(int ver);
int cpc_close(cpc_t *cpc);

uint_t cpc_npic(cpc_t *cpc);
uint_t cpc_caps(cpc_t *cpc);
const char *cpc_cciname(cpc_t *cpc);
const char *cpc_cpuref(cpc_t *cpc);

/* The handler hears of each failure that has a subcode. NULL restores the one that writes to standard error. */
int cpc_seterrhndlr(cpc_t *cpc, cpc_errhndlr_t *fn);

/* Generic names are those that start with PAPI. A text lasts for its callback. */
void cpc_walk_events_all(cpc_t *cpc, void *arg, void (*action)(void *arg, const char *event));
void cpc_walk_generic_events_all(cpc_t *cpc, void *arg, void (*action)(void *arg, const char *event));
void cpc_walk_events_pic(cpc_t *cpc, uint_t picno, void *arg,
                         void (*action)(void *arg, uint_t picno, const char *event));
void cpc_walk_generic_events_pic(cpc_t *cpc, uint_t picno, void *arg,
                                 void (*action)(void *arg, uint_t picno, const char *event));
void cpc_walk_attrs(cpc_t *cpc, void *arg, void (*action)(void *arg, const char *attr));

/* Ends pctx_run() for each process that one of the handle's sets is bound to. Safe in a signal handler. */
void cpc_terminate(cpc_t *cpc);

/* ---- Sets */

cpc_set_t *cpc_set_create(cpc_t *cpc);
int cpc_set_destroy(cpc_t *cpc, cpc_set_t *set);

/* Gives the request's index. `event` is a listed name, or an event code written as a C integer. */
int cpc_set_add_request(cpc_t *cpc, cpc_set_t *set, const char *event, uint64_t preset, uint_t flags, uint_t nattrs,
                        const cpc_attr_t *attrs);

/* The newest request comes first. */
void cpc_walk_requests(cpc_t *cpc, cpc_set_t *set, void *arg,
                       void (*action)(void *arg, int index, const char *event, uint64_t preset, uint_t flags,
                                      int nattrs, const cpc_attr_t *attrs));

/* ---- Bindings. A call gives EAGAIN once the binding is invalid: unbind, and bind again. */

/* Replaces the thread's set. With CPC_BIND_LWP_INHERIT, each thread that it starts gets counts of its own. */
int cpc_bind_curlwp(cpc_t *cpc, cpc_set_t *set, uint_t flags);
int cpc_bind_pctx(cpc_t *cpc, pctx_t *pctx, id_t id, cpc_set_t *set, uint_t flags);

/* Pins the calling thread to the CPU until the unbind. */
int cpc_bind_cpu(cpc_t *cpc, processorid_t id, cpc_set_t *set, uint_t flags);
int cpc_unbind(cpc_t *cpc, cpc_set_t *set);

/*
 * These act on the calling thread's own binding. They are safe in the handler of SIGEMT, as are cpc_set_sample(), the
 * calls that read and combine buffers, and binding the thread's set again.
 */
int cpc_request_preset(cpc_t *cpc, int index, uint64_t preset);
int cpc_set_restart(cpc_t *cpc, cpc_set_t *set);
int cpc_enable(cpc_t *cpc);
int cpc_disable(cpc_t *cpc);

/* ---- Buffers. Arithmetic is modulo 2^64, keeps the later time, and does nothing if the sizes differ. */

cpc_buf_t *cpc_buf_create(cpc_t *cpc, cpc_set_t *set);
int cpc_buf_destroy(cpc_t *cpc, cpc_buf_t *buf);
int cpc_set_sample(cpc_t *cpc, cpc_set_t *set, cpc_buf_t *buf);
int cpc_buf_get(cpc_t *cpc, cpc_buf_t *buf, int index, uint64_t *val);
int cpc_buf_set(cpc_t *cpc, cpc_buf_t *buf, int index, uint64_t val);
hrtime_t cpc_buf_hrtime(cpc_t *cpc, cpc_buf_t *buf);
uint64_t cpc_buf_tick(cpc_t *cpc, cpc_buf_t *buf);
void cpc_buf_sub(cpc_t *cpc, cpc_buf_t *ds, cpc_buf_t *a, cpc_buf_t *b);
void cpc_buf_add(cpc_t *cpc, cpc_buf_t *ds, cpc_buf_t *a, cpc_buf_t *b);
void cpc_buf_copy(cpc_t *cpc, cpc_buf_t *ds, cpc_buf_t *src);
void cpc_buf_zero(cpc_t *cpc, cpc_buf_t *buf);

/* ---- Not in illumos */

/* This thread's last failure, with or without a subcode: a sentence with the cause and the remedy. */
const char *cpc_last_error(void);

/* 1 if the value is exact; 0 if it rests on an estimate, or counts may be missing; or -1. */
int cpc_buf_is_exact(cpc_t *cpc, cpc_buf_t *buf, int index);

/* Why counts may be missing from the value, such as "lost-records"; NULL if none are, or there is no such value. */
const char *cpc_buf_cause(cpc_t *cpc, cpc_buf_t *buf, int index);

/* ---- Version 1: two counters, described by the control words of a Pentium or a Pentium Pro */

typedef struct _cpc_event {
	int ce_cpuver;
	hrtime_t ce_hrt;
	uint64_t ce_tsc;
	uint64_t ce_pic[2];
	uint32_t ce_pes[2];
} cpc_event_t;

#define ce_cesr ce_pes[0]
#define CPC_TICKREG(ev) ((ev)->ce_tsc)
#define CPC_TICKREG_NAME "tsc"

#define CPC_ULTRA1 1000
#define CPC_ULTRA2 1001
#define CPC_ULTRA3 1002
#define CPC_ULTRA3_PLUS 1003
#define CPC_ULTRA3_I 1004
#define CPC_ULTRA4_PLUS 1005
#define CPC_PENTIUM 2000
#define CPC_PENTIUM_MMX 2001
#define CPC_PENTIUM_PRO 2002
#define CPC_PENTIUM_PRO_MMX 2003
#define CPC_SPARC64_III 3000
#define CPC_SPARC64_V 3002

typedef void cpc_errfn_t(const char *fn, const char *fmt, va_list ap);

uint_t cpc_version(uint_t ver);
int cpc_access(void);
void cpc_seterrfn(cpc_errfn_t *errfn);

/* One of the four Pentium values, or -1. The calls that take a cpuver know those four, and need no daemon. */
int cpc_getcpuver(void);
const char *cpc_getcciname(int cpuver);
const char *cpc_getcpuref(int cpuver);
const char *cpc_getusage(int cpuver);
uint_t cpc_getnpic(int cpuver);
void cpc_walk_names(int cpuver, int regno, void *arg,
                    void (*action)(void *arg, int regno, const char *name, uint8_t bits));

/* Gives the number of faults in the spec. */
int cpc_strtoevent(int cpuver, const char *spec, cpc_event_t *event);

/* The caller frees the text. */
char *cpc_eventtostr(cpc_event_t *event);

void cpc_event_accum(cpc_event_t *accum, cpc_event_t *event);
void cpc_event_diff(cpc_event_t *diff, cpc_event_t *left, cpc_event_t *right);

/* In each bind, ce_pic[] are the presets, and a NULL event releases. */
int cpc_bind_event(cpc_event_t *event, int flags);
int cpc_take_sample(cpc_event_t *event);
int cpc_count_usr_events(int enable);
int cpc_count_sys_events(int enable);
int cpc_rele(void);

int cpc_pctx_bind_event(pctx_t *pctx, id_t lwpid, cpc_event_t *event, int flags);
int cpc_pctx_take_sample(pctx_t *pctx, id_t lwpid, cpc_event_t *event);
int cpc_pctx_rele(pctx_t *pctx, id_t lwpid);
int cpc_pctx_invalidate(pctx_t *pctx, id_t lwpid);

/* Gives a descriptor for the one CPU that the caller is pinned to. */
int cpc_shared_open(void);
void cpc_shared_close(int fd);
int cpc_shared_bind_event(int fd, cpc_event_t *event, int flags);
int cpc_shared_take_sample(int fd, cpc_event_t *event);
int cpc_shared_rele(int fd);

#ifdef __cplusplus
}
#endif

#endif
