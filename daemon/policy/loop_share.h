/*
 * A user's share of the event loop. Between two looks at the sockets it gets a turn. A call cannot be cut short, so
 * what it overruns while others use the daemon is a debt, which it pays by waiting as long again. Takes the time as
 * an argument.
 */
#pragma once

#include "proto/util/support.h"

#define LOOP_TURN_NS (100 * NS_PER_US)

/* A debt up to this makes nobody wait. The kernel can take as long over the first counter of a kind. */
#define LOOP_CREDIT_NS (10 * NS_PER_MS)

/* The most that one can owe, and for how long a user who has been served counts as using the daemon. */
#define LOOP_MEMORY_NS NS_PER_S

/* Both start zeroed. */
struct loop_share {
	uint64_t round;
	uint64_t spent_ns; /* in that round */
	uint64_t paid_ns;  /* when its debt will be paid */
};

struct loop_users {
	uint64_t round;
	uid_t latest;
	uint64_t latest_until_ns; /* it counts as using the daemon until then */
	uint64_t others_until_ns;
};

/* When its debt allows the user to be served. */
uint64_t loop_share_due_ns(const struct loop_share *share, const struct loop_users *users, uid_t uid);

void loop_share_spend(struct loop_share *share, struct loop_users *users, uid_t uid, uint64_t start_ns,
                      uint64_t end_ns);

static inline bool loop_share_has_had_turn(const struct loop_share *share, const struct loop_users *users) {
	return share->round == users->round && share->spent_ns >= LOOP_TURN_NS;
}
