/* The sysinfo() of illumos, by which programs choose their events. Link with `pkg-config --libs cpc`. */
#ifndef CPC_SYS_SYSTEMINFO_H
#define CPC_SYS_SYSTEMINFO_H

/* Linux has another function of that name, which must be declared before the macro below. */
#include <sys/sysinfo.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SI_SYSNAME 1
#define SI_HOSTNAME 2
#define SI_RELEASE 3
#define SI_VERSION 4
#define SI_MACHINE 5
#define SI_ARCHITECTURE 6 /* "i386" on any x86, as on illumos */

/* Copies what fits of the text, and gives the size that all of it takes; or -1 and EINVAL. */
int cpc_sysinfo(int command, char *text, long size);
#define sysinfo(command, text, size) cpc_sysinfo(command, text, size)

#ifdef __cplusplus
}
#endif

#endif
