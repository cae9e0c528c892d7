#include "daemon/policy/loop_share.h"

static uint64_t contested_until_ns(const struct loop_users *users, uid_t uid) {
	return uid == users->latest ? users->others_until_ns : users->latest_until_ns;
}

uint64_t loop_share_due_ns(const struct loop_share *share, const struct loop_users *users, uid_t uid) {
	return min_u64(excess(share->paid_ns, LOOP_CREDIT_NS), contested_until_ns(users, uid));
}

void loop_share_spend(struct loop_share *share, struct loop_users *users, uid_t uid, uint64_t start_ns,
                      uint64_t end_ns) {
	uint64_t before_ns = share->round == users->round ? share->spent_ns : 0;
	share->round = users->round;
	share->spent_ns = before_ns + end_ns - start_ns;
	users->others_until_ns = contested_until_ns(users, uid);
	users->latest_until_ns = end_ns + LOOP_MEMORY_NS;
	users->latest = uid;
	/* Once for the overrun itself, and once for the wait. */
	uint64_t owed_ns = 2 * excess(share->spent_ns, max_u64(before_ns, LOOP_TURN_NS));
	if (owed_ns && start_ns < users->others_until_ns)
		share->paid_ns = min_u64(max_u64(share->paid_ns, start_ns) + owed_ns, end_ns + LOOP_MEMORY_NS);
}
