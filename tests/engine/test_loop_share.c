#include <criterion/criterion.h>

#include "daemon/policy/loop_share.h"

#define SHORT_CALL_NS (20 * NS_PER_US)

enum {
	MODEST,
	GREEDY,
	N_USERS
};

/* Each user has one call under way, and makes the next as soon as it is answered. */
struct loop {
	uint64_t now_ns;
	struct loop_users users;
	struct loop_share shares[N_USERS];
	uint64_t had_ns[N_USERS];
};

static bool is_due(const struct loop *loop, uid_t uid) {
	return loop_share_due_ns(&loop->shares[uid], &loop->users, uid) <= loop->now_ns;
}

static void serve(struct loop *loop, uid_t uid, uint64_t call_ns) {
	loop_share_spend(&loop->shares[uid], &loop->users, uid, loop->now_ns, loop->now_ns + call_ns);
	loop->now_ns += call_ns;
	loop->had_ns[uid] += call_ns;
}

Test(loop_share, long_calls_take_half_of_the_loop_from_short_ones) {
	for (uint64_t call_ns = 5 * NS_PER_MS; call_ns <= 500 * NS_PER_MS; call_ns *= 10) {
		struct loop loop = {0};
		for (; loop.now_ns < 20 * NS_PER_S; loop.users.round++) {
			cr_assert(is_due(&loop, MODEST));
			serve(&loop, MODEST, SHORT_CALL_NS);
			if (is_due(&loop, GREEDY))
				serve(&loop, GREEDY, call_ns);
		}
		cr_expect_float_eq((double)loop.had_ns[GREEDY] / (double)loop.now_ns, 0.5, 0.03);
	}
}

Test(loop_share, a_user_who_is_alone_never_waits) {
	struct loop loop = {0};
	serve(&loop, MODEST, SHORT_CALL_NS);
	for (loop.now_ns += LOOP_MEMORY_NS; loop.users.round < 100; loop.users.round++) {
		serve(&loop, GREEDY, 50 * NS_PER_MS);
		cr_assert(is_due(&loop, GREEDY));
	}
	serve(&loop, MODEST, SHORT_CALL_NS);
	cr_expect(is_due(&loop, GREEDY), "it hurt nobody, so it owes nothing");
}

Test(loop_share, one_slow_call_is_on_credit_but_a_run_of_them_is_not) {
	struct loop loop = {0};
	serve(&loop, MODEST, SHORT_CALL_NS);
	serve(&loop, GREEDY, 8 * NS_PER_MS);
	cr_expect(is_due(&loop, GREEDY));
	loop.users.round++;
	serve(&loop, GREEDY, 8 * NS_PER_MS);
	cr_expect(!is_due(&loop, GREEDY));
}

Test(loop_share, a_daemon_that_was_stopped_in_a_call_holds_little_against_the_caller) {
	struct loop loop = {0};
	serve(&loop, MODEST, SHORT_CALL_NS);
	serve(&loop, GREEDY, 3600 * NS_PER_S);
	serve(&loop, MODEST, SHORT_CALL_NS);
	cr_expect(!is_due(&loop, GREEDY));
	cr_expect_leq(loop.shares[GREEDY].paid_ns, loop.now_ns + LOOP_MEMORY_NS);
}

Test(loop_share, all_of_a_users_calls_in_a_round_share_one_turn) {
	struct loop loop = {0};
	unsigned n_calls = 0;
	for (; !loop_share_has_had_turn(&loop.shares[GREEDY], &loop.users); n_calls++)
		serve(&loop, GREEDY, SHORT_CALL_NS);
	cr_expect_eq(n_calls, LOOP_TURN_NS / SHORT_CALL_NS);
	cr_expect(!loop_share_has_had_turn(&loop.shares[MODEST], &loop.users));
	loop.users.round++;
	cr_expect(!loop_share_has_had_turn(&loop.shares[GREEDY], &loop.users));
}
