#include "client/libcpcd/failure.h"

#include "client/libcpcd/cpcd.h"

static _Thread_local struct refusal failure = {.request = -1};

struct refusal *last_failure(void) {
	return &failure;
}

const char *cpcd_last_error(void) {
	return failure.text[0] ? failure.text : "no call of libcpcd has failed in this thread";
}

int cpcd_last_error_code(void) {
	return (int)failure.code;
}

int cpcd_last_error_request(void) {
	return failure.request;
}
