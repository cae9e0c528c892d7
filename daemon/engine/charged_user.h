/* The user on whose behalf the engine holds something. It outlives what it has paid for. Its calls are thread-safe. */
#pragma once

#include "daemon/engine/workers.h"
#include "proto/refusal.h"

struct charged_user {
	uid_t uid;
	int (*charge_descriptors)(struct charged_user *charged_user, size_t n, struct refusal *refusal);
	/* For what the user already shares, when whoever paid for it leaves. The quota may be exceeded. */
	void (*inherit_descriptors)(struct charged_user *charged_user, size_t n);
	void (*refund_descriptors)(struct charged_user *charged_user, size_t n);
	struct job_line long_jobs;
	pthread_mutex_t exec_log_lock;
	struct exec_log *exec_log; /* NULL while it has no exec watch */
};
