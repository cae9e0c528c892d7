/* The system's <sys/time.h>, and the clocks that illumos declares there. Link with `pkg-config --libs cpc`. */
#pragma GCC system_header
#include_next <sys/time.h>

#if !defined(CPC_SYS_TIME_H) && !defined(CPC_WITHOUT_HRTIME)
#define CPC_SYS_TIME_H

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

/* A ported program may have these clocks itself, even as static functions. A template or a GNU inline gives way. */
#if defined(__cplusplus) && __cplusplus < 201103L
#define CPC_CLOCK(name) extern "C" hrtime_t name(void);
#elif defined(__cplusplus)
#define CPC_CLOCK(name)                                                                                                \
	extern "C" long long cpc_##name(void) __asm__(#name);                                                              \
	extern "C++" template <class = void> hrtime_t name(void) {                                                         \
		return cpc_##name();                                                                                           \
	}
#else
#define CPC_CLOCK(name)                                                                                                \
	long long cpc_##name(void) __asm__(#name);                                                                         \
	extern __inline__ __attribute__((__gnu_inline__)) hrtime_t name(void) {                                            \
		return cpc_##name();                                                                                           \
	}
#endif

#ifndef gethrtime
/* Nanoseconds on the clock of cpc_buf_hrtime(). */
CPC_CLOCK(gethrtime)
#endif

#ifndef gethrvtime
/* The calling thread's CPU time, in nanoseconds. */
CPC_CLOCK(gethrvtime)
#endif

#undef CPC_CLOCK

#endif
