#pragma once

#include "client/libcpcd/cpcd.h"
#include "proto/spec.h"

struct cpcd_set {
	Cpcd__Set *wire;
	uint64_t presets[SET_REQUESTS_MAX];
	int notice_signal; /* 0 for no overflow notice */
	size_t notice_request;
};
