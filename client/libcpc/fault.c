#include "client/libcpc/fault.h"

#include <stdio.h>

#include "client/libcpcd/cpcd.h"
#include "proto/cpcd.pb-c.h"

static _Thread_local struct {
	int subcode;
	char text[512];
} last;

void fault_record(int subcode, const char *format, ...) {
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(last.text, sizeof(last.text), format, arguments);
	va_end(arguments);
	make_printable(last.text);
	last.subcode = subcode;
}

int fault_subcode(void) {
	return last.subcode;
}

const char *cpc_last_error(void) {
	return last.text[0] ? last.text : "no call of libcpc has failed in this thread";
}

int fault_from_libcpcd(int result) {
	int code = cpcd_last_error_code();
	const char *text = cpcd_last_error();
	if (result == -ECONNRESET || result == -ETIMEDOUT || result == -ENOTCONN || result == -EDQUOT)
		return fault(EAGAIN, 0, "%s", text);
	/* A set is one group, so a group that does not fit is a set that cannot be placed. */
	if (code == CPCD__CODE__CONFLICTING_REQS)
		return fault(EINVAL, CPC_RESOURCE_UNAVAIL, "%s", text);
	if (code >= CPC_INVALID_EVENT && code <= CPC_HV_NO_ACCESS)
		return fault(result == -EACCES ? EACCES : EINVAL, code, "%s", text);
	bool request_denied = code == CPCD__CODE__DENIED && cpcd_last_error_request() >= 0;
	return fault(-result, request_denied ? CPC_ATTR_REQUIRES_PRIVILEGE : 0, "%s", text);
}

static void PRINTF_LIKE(3) call_handler(cpc_errfn_t *handler, const char *function, const char *format, ...) {
	va_list arguments;
	va_start(arguments, format);
	handler(function, format, arguments);
	va_end(arguments);
}

void fault_tell(cpc_errfn_t *handler, const char *library, const char *function) {
	if (handler)
		call_handler(handler, function, "%s\n", last.text);
	else
		fprintf(stderr, "%s: %s: %s\n", library, function, last.text);
}
