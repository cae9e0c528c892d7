#include <criterion/criterion.h>

#include "daemon/engine/pics/rotation.h"
#include "tests/engine/dice.h"

#define CLAIMS_MAX 128
#define GROUP_MAX 6
#define N_TURNS 1200

struct contest {
	struct resources available;
	struct need needs[CLAIMS_MAX][GROUP_MAX];
	struct need *members[CLAIMS_MAX][GROUP_MAX];
	struct claim claims[CLAIMS_MAX];
	size_t n_claims;
	struct rotation rotation;
	struct turn turn;
	unsigned n_runs[CLAIMS_MAX];
	unsigned longest_wait[CLAIMS_MAX];
};

static struct contest contest;

static void end_contest(void) {
	rotation_clear(&contest.rotation);
}

TestSuite(rotation, .fini = end_contest);

static void start_contest(uint64_t pics) {
	end_contest();
	contest = (struct contest){.available.pics = pics};
}

/* Groups of events that nobody else wants, and that any general PIC can count. Gives the last. */
static struct claim *add_groups(uid_t uid, size_t n_groups, size_t size) {
	for (; n_groups; n_groups--) {
		size_t index = contest.n_claims++;
		for (size_t i = 0; i < size; i++) {
			contest.needs[index][i] = (struct need){.encoding.pics = GENERAL_PICS, .place.pic = -1};
			contest.members[index][i] = &contest.needs[index][i];
		}
		contest.claims[index] = (struct claim){.uid = uid, .needs = contest.members[index], .n_needs = size};
	}
	return &contest.claims[contest.n_claims - 1];
}

static bool is_in_turn(const struct claim *claim) {
	size_t n_present = 0;
	for (size_t i = 0; i < claim->n_needs; i++)
		n_present += turn_find(&contest.turn, claim->needs[i]) >= 0;
	if (n_present && n_present < claim->n_needs)
		cr_assert_fail("a frame has %zu of a group of %zu", n_present, claim->n_needs);
	return n_present;
}

static void play(unsigned n_turns) {
	struct claim *order[CLAIMS_MAX];
	unsigned waits[CLAIMS_MAX] = {0};
	for (size_t i = 0; i < contest.n_claims; i++) {
		order[i] = &contest.claims[i];
		contest.n_runs[i] = 0;
	}
	for (; n_turns; n_turns--) {
		if (rotation_next(&contest.rotation, order, contest.n_claims, contest.available, &contest.turn) < 0)
			cr_assert_fail("out of memory");
		for (size_t i = 0; i < contest.n_claims; i++) {
			waits[i] = is_in_turn(&contest.claims[i]) ? 0 : waits[i] + 1;
			contest.n_runs[i] += !waits[i];
			contest.longest_wait[i] = (unsigned)max_u64(contest.longest_wait[i], waits[i]);
		}
	}
}

/* How many PICs a user had, on average, in N_TURNS frames. */
static double pics_of(uid_t uid) {
	double n_pics = 0;
	for (size_t i = 0; i < contest.n_claims; i++)
		if (contest.claims[i].uid == uid)
			n_pics += (double)(contest.n_runs[i] * contest.claims[i].n_needs) / N_TURNS;
	return n_pics;
}

Test(rotation, what_fits_does_not_rotate) {
	start_contest(0x3f);
	add_groups(1, 2, 2);
	add_groups(2, 2, 1);
	play(1);
	cr_expect(contest.turn.has_all);
	cr_expect_eq(contest.turn.n_needs, 6);
	add_groups(3, 1, 1);
	play(1);
	cr_expect_not(contest.turn.has_all);
}

Test(rotation, users_who_want_the_same_events_share_pics) {
	start_contest(0xf);
	const struct claim *first = add_groups(1, 1, 4);
	for (uid_t uid = 2; uid <= 16; uid++)
		add_groups(uid, 1, 4)->needs = first->needs;
	play(1);
	cr_expect(contest.turn.has_all);
	cr_expect_eq(contest.turn.n_needs, 4);
}

Test(rotation, one_users_events_get_equal_time) {
	start_contest(0x3e);
	add_groups(1, 12, 1);
	play(N_TURNS);
	for (size_t i = 0; i < 12; i++)
		cr_expect_eq(contest.n_runs[i], N_TURNS * 5 / 12, "event %zu ran %u times", i, contest.n_runs[i]);
}

Test(rotation, more_groups_win_a_user_no_more_time) {
	start_contest(0x1f);
	add_groups(1, 100, 1);
	add_groups(2, 5, 1);
	add_groups(3, 4, 2);
	play(N_TURNS);
	for (uid_t uid = 1; uid <= 3; uid++)
		cr_expect_float_eq(pics_of(uid), 5.0 / 3, 0.05, "user %u had %.2f PICs", uid, pics_of(uid));
}

Test(rotation, a_user_within_its_share_is_always_counted) {
	start_contest(0x3f);
	add_groups(1, 1, 2);
	add_groups(2, 50, 1);
	add_groups(3, 50, 1);
	play(N_TURNS);
	cr_expect_geq(contest.n_runs[0], N_TURNS * 99 / 100, "it ran %u times", contest.n_runs[0]);
}

Test(rotation, equal_users_get_equal_time_beside_modest_ones) {
	for (uid_t n_modest = 1; n_modest <= 6; n_modest++) {
		start_contest(0xf);
		add_groups(1, 1, 3);
		add_groups(2, 1, 3);
		const struct claim *modest = add_groups(3, 1, 1);
		for (uid_t i = 1; i < n_modest; i++)
			add_groups(3 + i, 1, 1)->needs = modest->needs;
		play(N_TURNS);
		cr_expect_float_eq(pics_of(1), pics_of(2), 0.1, "beside %u modest users, one had %.2f PICs and the other %.2f",
		                   n_modest, pics_of(1), pics_of(2));
	}
}

Test(rotation, equal_users_get_equal_time_beside_one_who_fills_the_gaps) {
	start_contest(0x1f);
	add_groups(1, 1, 3);
	add_groups(2, 1, 3);
	add_groups(3, 2, 1);
	play(N_TURNS);
	cr_expect_float_eq(pics_of(1), pics_of(2), 0.1, "one had %.2f PICs and the other %.2f", pics_of(1), pics_of(2));
}

Test(rotation, a_user_cannot_save_up_time) {
	start_contest(0xf);
	add_groups(1, 1, 1);
	add_groups(2, 20, 1);
	play(N_TURNS);
	add_groups(1, 19, 1);
	play(N_TURNS);
	cr_expect_float_eq(pics_of(2), 2, 0.05, "the steady user had %.2f PICs", pics_of(2));
}

Test(rotation, a_group_that_can_never_fit_blocks_no_other) {
	start_contest(0x7);
	add_groups(1, 1, 4);
	add_groups(1, 2, 3);
	play(N_TURNS);
	cr_expect_eq(contest.n_runs[0], 0);
	cr_expect_eq(contest.n_runs[1], N_TURNS / 2);
	cr_expect_eq(contest.n_runs[2], N_TURNS / 2);
}

Test(rotation, no_group_waits_longer_than_its_users_queue) {
	for (unsigned seed = 0; seed < 60; seed++) {
		struct dice dice = dice_from(seed);
		unsigned n_pics = roll(&dice, 2, GROUP_MAX), n_users = roll(&dice, 1, 4), n_groups[4];
		start_contest(low_bits(n_pics));
		for (uid_t uid = 0; uid < n_users; uid++) {
			n_groups[uid] = roll(&dice, 1, 24);
			for (unsigned i = 0; i < n_groups[uid]; i++)
				add_groups(uid, 1, roll(&dice, 1, n_pics))->needs[0]->encoding.pics = roll(&dice, 1, 3);
		}
		play(300);
		for (size_t i = 0; i < contest.n_claims; i++)
			if (contest.longest_wait[i] >= n_users * n_groups[contest.claims[i].uid])
				cr_assert_fail("seed %u: group %zu waited for %u frames", seed, i, contest.longest_wait[i]);
	}
}

Test(rotation, the_forecast_comes_true) {
	start_contest(0x3f);
	add_groups(1, 7, 1);
	add_groups(2, 2, 4);
	add_groups(3, 1, 6);
	double coverage[CLAIMS_MAX];
	cr_assert_eq(rotation_forecast(contest.claims, contest.n_claims, contest.available, coverage), 0);
	play(N_TURNS);
	for (size_t i = 0; i < contest.n_claims; i++)
		cr_expect_float_eq(coverage[i], (double)contest.n_runs[i] / N_TURNS, 0.02, "group %zu", i);
}

static uint64_t pics_of_turn(void) {
	uint64_t pics = 0;
	for (size_t i = 0; i < contest.turn.n_needs; i++)
		pics |= BIT(contest.turn.places[i].pic);
	return pics;
}

Test(rotation, groups_take_turns_rather_than_use_an_avoided_pic) {
	start_contest(0xf);
	contest.available.avoided = 0x7;
	add_groups(1, 2, 1);
	add_groups(1, 1, 5); /* it would not fit anyway */
	play(12);
	cr_assert_eq(pics_of_turn(), 0x8);
	cr_assert(contest.n_runs[0] == 6 && contest.n_runs[1] == 6);
}

Test(rotation, a_group_gets_as_few_avoided_pics_as_it_needs_and_those_that_the_kernel_takes_last) {
	start_contest(0xf | BIT(FIXED_PIC_BASE));
	contest.available.avoided = 0x7 | BIT(FIXED_PIC_BASE);
	add_groups(1, 1, 2)->needs[0]->encoding.pics |= BIT(FIXED_PIC_BASE);
	play(1);
	cr_assert(contest.turn.has_all);
	cr_assert_eq(pics_of_turn(), 0xc);
}

Test(rotation, a_newcomer_leads_where_all_had_fitted_and_then_takes_turns) {
	for (unsigned n_turns = 1; n_turns <= 4; n_turns++) {
		start_contest(0xf);
		const struct claim *resident = add_groups(2, 1, 4);
		play(n_turns);
		const struct claim *newcomer = add_groups(n_turns > 2 ? 1 : 3, 1, 4);
		play(1);
		cr_assert(is_in_turn(newcomer));
		play(1);
		cr_assert(is_in_turn(resident));
	}
}
