/* Whatever clients make the daemon hold is charged to their uid. Only charges and refunds are thread-safe. */
#pragma once

#include <sys/queue.h>

#include "daemon/engine/charged_user.h"
#include "daemon/policy/loop_share.h"

enum quota_kind {
	QUOTA_CONNECTIONS,
	QUOTA_BINDINGS,
	QUOTA_REQUESTS,
	QUOTA_DESCRIPTORS,
	QUOTA_BUFFERED_BYTES,
	N_QUOTAS,
};

/* Starts zeroed but for its limits. */
struct quotas {
	_Atomic uint64_t limits[N_QUOTAS];
	LIST_HEAD(, account) accounts;
};

struct account {
	struct charged_user charged_user;
	struct quotas *quotas;
	_Atomic uint64_t used[N_QUOTAS];

	uint64_t log_full_ns; /* when it will have earned a whole burst of log lines again */
	uint64_t n_unlogged;

	/* Its share of the event loop and of the workers, which the server keeps. */
	struct loop_share loop_share;
	unsigned n_waiting_calls;

	LIST_ENTRY(account) link;
};

/* Its key in the configuration, such as "max-bindings". */
const char *quota_name(enum quota_kind kind);
uint64_t quota_default(enum quota_kind kind);

/* NULL when out of memory. An account that is charged nothing lasts until the next call. */
struct account *quotas_account(struct quotas *quotas, uid_t uid);
void quotas_clear(struct quotas *quotas);

int account_charge(struct account *account, enum quota_kind kind, uint64_t amount, struct refusal *refusal);
void account_refund(struct account *account, enum quota_kind kind, uint64_t amount);

/* An amount of each kind, for a thing whose teardown refunds them. So all are charged, even if one is refused. */
int account_charge_all(struct account *account, const uint64_t amounts[N_QUOTAS], struct refusal *refusal);
void account_refund_all(struct account *account, const uint64_t amounts[N_QUOTAS]);

/* Logs what one of its clients did wrong, at a rate that it cannot flood the log with. */
void account_log(struct account *account, pid_t pid, const char *text);
