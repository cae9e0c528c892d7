/* The events wanted for one kind of target, and which of them the daemon will count. */
#pragma once

#include "client/libcpcd/cpcd.h"
#include "proto/spec.h"

enum unit {
	UNIT_EVENTS,
	UNIT_NANOSECONDS,
	UNIT_JOULES,
};

/* One wanted request. */
struct column {
	int index;          /* in the bound set, or -1 if it is not counted */
	Cpcd__Code refused; /* why not */
	bool repeated;      /* an earlier column has the same labels */
	bool relabelled;    /* it has become another series, whose totals must start again */
	char *labels;       /* event="...",mode="..." */
	Cpcd__Mode mode;
	enum unit unit;
	char unit_name[32];
	double scale;
};

struct selection {
	const char *target; /* "cpu" or "cgroup" */
	bool is_default;    /* nobody asked for these events by name */
	struct cpcd_set *wanted;
	struct column *columns; /* one for each wanted request */
	size_t n_columns;
	struct cpcd_set *set; /* the requests that are counted; NULL if there are none */
};

typedef int selection_binder(struct cpcd_client *client, const struct cpcd_set *set, unsigned flags,
                             struct cpcd_binding **out);

int selection_init(struct selection *selection, const char *target, const char *spec, bool is_default,
                   struct refusal *refusal);
void selection_finish(struct selection *selection);

/*
 * Binds as many of the wanted requests as the daemon accepts, and logs each that it newly refuses. *out is NULL if it
 * accepts none. Fails if the daemon is lost, or with -ENOTSUP if it cannot give the breakdown in `flags`.
 */
int selection_bind(struct selection *selection, struct cpcd_client *client, selection_binder *bind, unsigned flags,
                   struct cpcd_binding **out);

/* Whether a request that was refused for a reason that can pass would now be accepted. Binds nothing. */
bool selection_can_grow(const struct selection *selection, struct cpcd_client *client, selection_binder *bind);

/* Whether libcpcd's last failure was the daemon's answer, so that the connection is still good. */
static inline bool was_refusal(void) {
	return cpcd_last_error_code() != CPCD__CODE__CODE_NONE;
}
