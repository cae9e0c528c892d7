#include "daemon/policy/quota.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "daemon/log.h"

#define LOG_BURST 10
#define LOG_INTERVAL_NS (6 * NS_PER_S)

static const struct {
	const char *name;
	const char *things;
	uint64_t default_limit;
} kinds[N_QUOTAS] = {
	[QUOTA_CONNECTIONS] = {"max-connections", "connections", 2048},
	[QUOTA_BINDINGS] = {"max-bindings", "bindings", 4096},
	[QUOTA_REQUESTS] = {"max-requests", "bound requests", 32768},
	[QUOTA_DESCRIPTORS] = {"max-descriptors", "descriptors", 65536},
	[QUOTA_BUFFERED_BYTES] = {"max-buffered-bytes", "buffered bytes", UINT64_C(32) << 20},
};

const char *quota_name(enum quota_kind kind) {
	return kinds[kind].name;
}

uint64_t quota_default(enum quota_kind kind) {
	return kinds[kind].default_limit;
}

int account_charge(struct account *account, enum quota_kind kind, uint64_t amount, struct refusal *refusal) {
	uint64_t limit = account->quotas->limits[kind], used = account->used[kind];
	do {
		if (amount && used + amount > limit)
			return refuse(refusal, OVER_QUOTA,
			              "uid %u is at its limit of %" PRIu64 " %s; release some, or raise %s in cpcd.conf",
			              account->charged_user.uid, limit, kinds[kind].things, kinds[kind].name);
	} while (!atomic_compare_exchange_weak(&account->used[kind], &used, used + amount));
	return 0;
}

void account_refund(struct account *account, enum quota_kind kind, uint64_t amount) {
	account->used[kind] -= amount;
}

int account_charge_all(struct account *account, const uint64_t amounts[N_QUOTAS], struct refusal *refusal) {
	int r = 0;
	for (enum quota_kind kind = 0; kind < N_QUOTAS; kind++)
		if (r < 0 || (r = account_charge(account, kind, amounts[kind], refusal)) < 0)
			account->used[kind] += amounts[kind];
	return r;
}

void account_refund_all(struct account *account, const uint64_t amounts[N_QUOTAS]) {
	for (enum quota_kind kind = 0; kind < N_QUOTAS; kind++)
		account_refund(account, kind, amounts[kind]);
}

static int charge_descriptors(struct charged_user *charged_user, size_t n, struct refusal *refusal) {
	return account_charge(CONTAINER_OF(charged_user, struct account, charged_user), QUOTA_DESCRIPTORS, n, refusal);
}

static void inherit_descriptors(struct charged_user *charged_user, size_t n) {
	CONTAINER_OF(charged_user, struct account, charged_user)->used[QUOTA_DESCRIPTORS] += n;
}

static void refund_descriptors(struct charged_user *charged_user, size_t n) {
	account_refund(CONTAINER_OF(charged_user, struct account, charged_user), QUOTA_DESCRIPTORS, n);
}

/* It is kept while it owes time, or reconnecting would be a way to flood the log or the event loop. */
static bool is_settled(const struct account *account, uint64_t now_ns) {
	for (size_t i = 0; i < N_QUOTAS; i++)
		if (account->used[i])
			return false;
	return account->log_full_ns <= now_ns && account->loop_share.paid_ns <= now_ns;
}

struct account *quotas_account(struct quotas *quotas, uid_t uid) {
	uint64_t now_ns = monotonic_ns();
	for (struct account *account = LIST_FIRST(&quotas->accounts), *next; account; account = next) {
		next = LIST_NEXT(account, link);
		if (account->charged_user.uid == uid)
			return account;
		if (is_settled(account, now_ns)) {
			LIST_REMOVE(account, link);
			free(account);
		}
	}
	struct account *account = calloc(1, sizeof(*account));
	if (!account)
		return NULL;
	account->charged_user = (struct charged_user){
		.uid = uid,
		.charge_descriptors = charge_descriptors,
		.inherit_descriptors = inherit_descriptors,
		.refund_descriptors = refund_descriptors,
		.exec_log_lock = PTHREAD_MUTEX_INITIALIZER,
	};
	account->quotas = quotas;
	LIST_INSERT_HEAD(&quotas->accounts, account, link); // NOLINT(clang-analyzer-unix.Malloc): it misreads LIST_REMOVE
	return account;
}

void quotas_clear(struct quotas *quotas) {
	for (struct account *account = LIST_FIRST(&quotas->accounts), *next; account; account = next) {
		next = LIST_NEXT(account, link);
		free(account);
	}
	LIST_INIT(&quotas->accounts);
}

void account_log(struct account *account, pid_t pid, const char *text) {
	uint64_t now_ns = monotonic_ns();
	if (account->log_full_ns > now_ns + (LOG_BURST - 1) * LOG_INTERVAL_NS) {
		account->n_unlogged++;
		return;
	}
	account->log_full_ns = max_u64(account->log_full_ns, now_ns) + LOG_INTERVAL_NS;
	if (account->n_unlogged)
		log_client(LOG_NOTICE, account->charged_user.uid, pid,
		           "%s (and %" PRIu64 " messages about this uid were left out)", text, account->n_unlogged);
	else
		log_client(LOG_NOTICE, account->charged_user.uid, pid, "%s", text);
	account->n_unlogged = 0;
}
