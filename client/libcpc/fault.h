/* This thread's last failure in libcpc's terms. Inside the library, calls give 0 or a negative errno. */
#pragma once

#include <errno.h>

#include "client/libcpc/libcpc.h"
#include "proto/util/support.h"

void fault_record(int subcode, const char *format, ...) PRINTF_LIKE(2);
int fault_subcode(void);

/* Records a failure and gives its errno: return fault(EINVAL, CPC_INVALID_EVENT, "..."); */
#define fault(error, ...) (fault_record(__VA_ARGS__), fault_result(error))

static inline int fault_result(int error) {
	return -(error > 0 ? error : EIO);
}

static inline int fault_no_memory(void) {
	return fault(ENOMEM, 0, "out of memory");
}

/* Takes over libcpcd's last failure, with illumos's errno and subcode for it. */
int fault_from_libcpcd(int result);

/* Turns a result into that of a public call which tells no handler. */
static inline int with_errno(int result) {
	if (result >= 0)
		return result;
	errno = -result;
	return -1;
}

/* Tells `handler` of the last failure, or else standard error, after `library` and `function`. */
void fault_tell(cpc_errfn_t *handler, const char *library, const char *function);
