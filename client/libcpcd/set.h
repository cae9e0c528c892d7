#pragma once

#include "client/libcpcd/cpcd.h"
#include "proto/spec.h"

struct cpcd_set {
	Cpcd__Set *wire;
	struct spec_notes notes; /* of the first requests: those that came from a spec */
	uint64_t presets[SET_REQUESTS_MAX];
	int notice_signal; /* 0 for no overflow notice */
	size_t notice_request;
};

/* For this project's programs. An index must be below the set's size. */

/* The name= term, or NULL. */
const char *set_request_name(const struct cpcd_set *set, size_t index);

/* 0 if it is in no braces, else its group's number from 1. */
unsigned set_request_group(const struct cpcd_set *set, size_t index);

/* Whether its text or its group names a mode. */
bool set_request_has_mode(const struct cpcd_set *set, size_t index);

/*
 * The spec of some requests of a set that cpcd_set_new() made, in the order given, for the caller to free. Members of a
 * group that follow one another keep its braces and modifiers. NULL when out of memory.
 */
char *set_select(const struct cpcd_set *set, const size_t *indexes, size_t n);
