/* The system's <sys/time.h>, and the clocks that illumos declares there. Link with `pkg-config --libs cpc`. */
#pragma GCC system_header
#include_next <sys/time.h>

#if !defined(CPC_SYS_TIME_H) && !defined(CPC_WITHOUT_HRTIME)
#define CPC_SYS_TIME_H

#ifdef __cplusplus
extern "C" {
#endif

/* A portable program may have a macro of this name. */
#if !defined(hrtime_t) && !defined(CPC_HAS_HRTIME_T)
#define CPC_HAS_HRTIME_T
typedef long long hrtime_t;
#endif

#ifndef NANOSEC
#define NANOSEC 1000000000LL
#endif
#ifndef MICROSEC
#define MICROSEC 1000000
#endif
#ifndef MILLISEC
#define MILLISEC 1000
#endif

#ifndef gethrtime
/* Nanoseconds on the clock of cpc_buf_hrtime(). */
hrtime_t gethrtime(void);
#endif

#ifndef gethrvtime
/* The calling thread's CPU time, in nanoseconds. */
hrtime_t gethrvtime(void);
#endif

#ifdef __cplusplus
}
#endif

#endif
