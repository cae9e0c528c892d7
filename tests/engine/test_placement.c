#include <criterion/criterion.h>

#include "daemon/engine/pics/placement.h"
#include "tests/engine/dice.h"

#define NEEDS_MAX 7

struct problem {
	struct need needs[NEEDS_MAX];
	size_t n_needs;
	struct resources available;
	struct place places[NEEDS_MAX];
};

static struct need *add_need(struct problem *problem, uint64_t pics) {
	problem->needs[problem->n_needs] = (struct need){.encoding.pics = pics, .place.pic = -1};
	return &problem->needs[problem->n_needs++];
}

static bool solve(struct problem *problem) {
	struct need *needs[NEEDS_MAX];
	for (size_t i = 0; i < problem->n_needs; i++)
		needs[i] = &problem->needs[i];
	return placement_find(needs, problem->n_needs, problem->available, problem->places);
}

static uint64_t occupied(const struct encoding *encoding, int pic) {
	return (encoding->flags & ENCODING_PAIRED ? UINT64_C(3) : UINT64_C(1)) << pic;
}

/* The rules, stated apart from any search: may this need have its place, given the places of those before it? */
static bool is_allowed(const struct problem *problem, const struct place *places, size_t index) {
	const struct encoding *own = &problem->needs[index].encoding;
	struct place place = places[index];
	if (place.pic < 0 || !(own->pics & BIT(place.pic)) || occupied(own, place.pic) & ~problem->available.pics)
		return false;
	if (own->extras && !(own->extras & problem->available.extras & BIT(place.extra)))
		return false;
	for (size_t i = 0; i < index; i++) {
		const struct encoding *other = &problem->needs[i].encoding;
		if (occupied(own, place.pic) & occupied(other, places[i].pic))
			return false;
		if (own->extras && other->extras && place.extra == places[i].extra && own->config[1] != other->config[1])
			return false;
	}
	return true;
}

static bool brute_force(const struct problem *problem, struct place *places, size_t index) {
	if (index == problem->n_needs)
		return true;
	const struct encoding *encoding = &problem->needs[index].encoding;
	FOR_EACH_BIT (pic, encoding->pics) {
		FOR_EACH_BIT (extra, encoding->extras ? encoding->extras : 1) {
			places[index] = (struct place){(int)pic, extra};
			if (is_allowed(problem, places, index) && brute_force(problem, places, index + 1))
				return true;
		}
	}
	return false;
}

/* Up to six general PICs and two fixed ones. */
static uint64_t random_pics(struct dice *dice) {
	return roll(dice, 1, 0x3f) | (one_in(dice, 4) ? (uint64_t)roll(dice, 1, 3) << FIXED_PIC_BASE : 0);
}

static struct problem random_problem(unsigned seed, bool pairs, bool extras) {
	struct dice dice = dice_from(seed);
	struct problem problem = {.available.pics = random_pics(&dice)};
	problem.available.pics |= random_pics(&dice);
	problem.available.extras = roll(&dice, 1, 7);
	for (unsigned n = roll(&dice, 1, NEEDS_MAX - 1); n; n--) {
		struct need *need = add_need(&problem, random_pics(&dice));
		if (pairs && one_in(&dice, 4))
			need->encoding.flags = ENCODING_PAIRED;
		if (extras && one_in(&dice, 2)) {
			need->encoding.extras = roll(&dice, 1, 7);
			need->encoding.config[1] = roll(&dice, 0, 2);
		}
		/* Where it would rather stay may have been taken from us since. */
		if (one_in(&dice, 2))
			need->place = (struct place){(int)roll(&dice, 0, 5), roll(&dice, 0, 2)};
	}
	return problem;
}

static void compare_with_brute_force(bool pairs, bool extras) {
	const unsigned n_seeds = 20000;
	unsigned n_fits = 0;
	for (unsigned seed = 0; seed < n_seeds; seed++) {
		struct problem problem = random_problem(seed, pairs, extras);
		struct place scratch[NEEDS_MAX];
		bool fits = solve(&problem);
		if (fits != brute_force(&problem, scratch, 0))
			cr_assert_fail("seed %u: placement says %d, and brute force does not", seed, fits);
		for (size_t i = 0; fits && i < problem.n_needs; i++)
			if (!is_allowed(&problem, problem.places, i))
				cr_assert_fail("seed %u: need %zu may not have PIC %d", seed, i, problem.places[i].pic);
		n_fits += fits;
	}
	cr_expect(n_fits > n_seeds / 5 && n_fits < n_seeds * 4 / 5, "one answer dominates: %u fit", n_fits);
}

Test(placement, agrees_with_brute_force) {
	compare_with_brute_force(false, false);
}

Test(placement, agrees_with_brute_force_on_pairs) {
	compare_with_brute_force(true, false);
}

Test(placement, agrees_with_brute_force_on_extra_registers) {
	compare_with_brute_force(false, true);
}

Test(placement, agrees_with_brute_force_on_both) {
	compare_with_brute_force(true, true);
}

Test(placement, fits_what_first_fit_misses) {
	struct problem problem = {.available.pics = 0x7};
	add_need(&problem, 0x3);
	add_need(&problem, 0x1);
	add_need(&problem, 0x7);
	cr_assert(solve(&problem));
	cr_expect_eq(problem.places[0].pic, 1);
	cr_expect_eq(problem.places[1].pic, 0);
	cr_expect_eq(problem.places[2].pic, 2);
}

Test(placement, a_failure_leaves_the_places_alone) {
	struct problem problem = {.available.pics = 0x7, .places = {{.pic = 40}, {.pic = 41}}};
	add_need(&problem, 0x1);
	add_need(&problem, 0x1);
	cr_assert_not(solve(&problem));
	cr_expect_eq(problem.places[0].pic, 40);
	cr_expect_eq(problem.places[1].pic, 41);
}

Test(placement, a_fixed_pic_goes_first_and_the_lowest_general_one_last) {
	struct problem problem = {.available.pics = 0xf | BIT(FIXED_PIC_BASE)};
	add_need(&problem, 0xf | BIT(FIXED_PIC_BASE));
	add_need(&problem, 0xf);
	cr_assert(solve(&problem));
	cr_expect_eq(problem.places[0].pic, FIXED_PIC_BASE);
	cr_expect_eq(problem.places[1].pic, 3);
}

/* A need that moves loses an interval, and its clients' readings are no longer exact. */
Test(placement, a_newcomer_moves_nobody_if_there_is_room_for_it) {
	unsigned n_compared = 0;
	for (unsigned seed = 0; seed < 20000; seed++) {
		struct problem problem = random_problem(seed, true, true);
		size_t n_settled = --problem.n_needs;
		struct place before[NEEDS_MAX];
		if (!solve(&problem))
			continue;
		for (size_t i = 0; i < n_settled; i++)
			before[i] = problem.needs[i].place = problem.places[i];
		problem.needs[problem.n_needs++].place.pic = -1;
		if (!brute_force(&problem, before, n_settled))
			continue;
		/* The rotation may offer the needs in any order. */
		size_t newcomer = seed % (n_settled + 1);
		struct need displaced = problem.needs[newcomer];
		problem.needs[newcomer] = problem.needs[n_settled];
		problem.needs[n_settled] = displaced;
		bool fits = solve(&problem);
		for (size_t i = 0; i < problem.n_needs; i++) {
			struct place old = problem.needs[i].place, new = problem.places[i];
			if (!fits || (i != newcomer && (old.pic != new.pic || old.extra != new.extra)))
				cr_assert_fail("seed %u: need %zu went from PIC %d and extra register %u to %d and %u", seed, i,
				               old.pic, old.extra, new.pic, new.extra);
		}
		n_compared++;
	}
	cr_expect_gt(n_compared, 1000);
}
