#include "daemon/engine/pics/rotation.h"

/* Debts fade over about this many frames, so that a user that wants little cannot save up PIC turns to spend later. */
#define DEBT_FRAMES 64
#define DEBT_PER_PIC 1024

/* Bounds the work for a frame when a user has far more groups than can fit. */
#define MISFITS_PER_USER 16

#define FORECAST_TURNS 240

struct rotation_user {
	uid_t uid;
	uint64_t debt; /* for PIC turns that it has had beyond the user with the fewest */
	size_t next;   /* this frame's remaining claims */
	size_t end;
	unsigned n_misfits;
};

static int by_user_then_waiting(const void *left, const void *right) {
	const struct claim *a = *(struct claim *const *)left, *b = *(struct claim *const *)right;
	if (a->uid != b->uid)
		return a->uid < b->uid ? -1 : 1;
	return a->last_run < b->last_run ? -1 : a->last_run > b->last_run;
}

/* Lists the users of sorted claims, keeping the debts of those that were there before. */
static int list_users(struct rotation *rotation, struct claim **claims, size_t n_claims) {
	struct rotation_user *users = calloc(n_claims, sizeof(*users));
	if (!users)
		return -ENOMEM;
	size_t n_users = 0;
	for (size_t i = 0, old = 0; i < n_claims; i++) {
		uid_t uid = claims[i]->uid;
		if (!n_users || users[n_users - 1].uid != uid) {
			while (old < rotation->n_users && rotation->users[old].uid < uid)
				old++;
			bool known = old < rotation->n_users && rotation->users[old].uid == uid;
			users[n_users++] =
				(struct rotation_user){.uid = uid, .debt = known ? rotation->users[old].debt : 0, .next = i};
		}
		users[n_users - 1].end = i + 1;
	}
	free(rotation->users);
	rotation->users = users;
	rotation->n_users = n_users;
	return 0;
}

int turn_find(const struct turn *turn, const struct need *need) {
	for (size_t i = 0; i < turn->n_needs; i++)
		if (turn->needs[i] == need)
			return (int)i;
	return -1;
}

static bool turn_has(const struct turn *turn, const struct claim *claim) {
	for (size_t i = 0; i < claim->n_needs; i++)
		if (turn_find(turn, claim->needs[i]) < 0)
			return false;
	return true;
}

/* Gives the number of PICs that the claim adds, or -1 if it does not fit. */
static int turn_add(struct turn *turn, const struct claim *claim, struct resources available) {
	size_t before = turn->n_needs;
	int n_pics = 0;
	for (size_t i = 0; i < claim->n_needs && turn->n_needs < PIC_LIMIT; i++) {
		if (turn_find(turn, claim->needs[i]) < 0) {
			turn->needs[turn->n_needs++] = claim->needs[i];
			n_pics += claim->needs[i]->encoding.flags & ENCODING_PAIRED ? 2 : 1;
		}
	}
	if (turn_has(turn, claim) && (!n_pics || placement_find(turn->needs, turn->n_needs, available, turn->places)))
		return n_pics;
	turn->n_needs = before;
	return -1;
}

static bool fits_alone(const struct claim *claim, struct resources available) {
	struct turn turn;
	turn.n_needs = 0;
	return turn_add(&turn, claim, available) >= 0;
}

/* Gives up each of `pics` in turn, from the lowest, unless a claim would then never run. */
static struct resources do_without(uint64_t pics, struct claim *const *claims, size_t n_claims,
                                   struct resources available) {
	pics &= available.pics;
	FOR_EACH_BIT (pic, pics) {
		struct resources fewer = available;
		fewer.pics &= ~BIT(pic);
		size_t i = 0;
		while (i < n_claims && (fits_alone(claims[i], fewer) || !fits_alone(claims[i], available)))
			i++;
		if (i == n_claims)
			available = fewer;
	}
	return available;
}

static struct rotation_user *least_served(const struct rotation *rotation, size_t leader) {
	struct rotation_user *least = NULL;
	for (size_t i = 0; i < rotation->n_users; i++) {
		struct rotation_user *user = &rotation->users[(leader + i) % rotation->n_users];
		if (user->next < user->end && user->n_misfits < MISFITS_PER_USER && (!least || user->debt < least->debt))
			least = user;
	}
	return least;
}

static void forgive_debts(struct rotation *rotation) {
	uint64_t least = UINT64_MAX;
	for (size_t i = 0; i < rotation->n_users; i++)
		least = min_u64(least, rotation->users[i].debt);
	for (size_t i = 0; i < rotation->n_users; i++)
		rotation->users[i].debt = (rotation->users[i].debt - least) * (DEBT_FRAMES - 1) / DEBT_FRAMES;
}

/* After a frame that had room for all, whoever has come since goes first, so that even a short command is counted. */
static size_t choose_leader(struct rotation *rotation, struct claim *const *claims) {
	for (size_t i = 0; rotation->had_all && i < rotation->n_users; i++)
		if (!claims[rotation->users[i].next]->last_run)
			rotation->n_turns = i;
	return rotation->n_turns++ % rotation->n_users;
}

int rotation_next(struct rotation *rotation, struct claim **claims, size_t n_claims, struct resources available,
                  struct turn *turn) {
	turn->n_needs = 0;
	turn->has_all = true;
	if (!n_claims)
		return 0;
	qsort(claims, n_claims, sizeof(*claims), by_user_then_waiting);
	int r = list_users(rotation, claims, n_claims);
	if (r < 0)
		return r;
	/* In the order in which the kernel takes them. */
	available = do_without(available.avoided & ~GENERAL_PICS, claims, n_claims, available);
	available = do_without(available.avoided & GENERAL_PICS, claims, n_claims, available);
	size_t leader = choose_leader(rotation, claims);
	for (struct rotation_user *user = &rotation->users[leader]; user; user = least_served(rotation, leader)) {
		struct claim *claim = claims[user->next++];
		bool is_alone = !turn->n_needs;
		int n_pics = turn_add(turn, claim, available);
		if (n_pics >= 0)
			user->debt += (uint64_t)n_pics * DEBT_PER_PIC;
		else
			user->n_misfits++;
		/* One that does not fit even alone must not block the head of the queue. */
		if (n_pics >= 0 || is_alone)
			claim->last_run = ++rotation->n_runs;
	}
	for (size_t i = 0; i < n_claims && turn->has_all; i++)
		turn->has_all = turn_has(turn, claims[i]);
	rotation->had_all = turn->has_all;
	forgive_debts(rotation);
	return 0;
}

void rotation_clear(struct rotation *rotation) {
	free(rotation->users);
	*rotation = (struct rotation){0};
}

int rotation_forecast(const struct claim *claims, size_t n_claims, struct resources available, double *coverage) {
	struct claim *copies = calloc(n_claims, sizeof(*copies));
	struct claim **order = calloc(n_claims, sizeof(*order));
	struct rotation rotation = {0};
	struct turn turn = {0};
	int r = copies && order ? 0 : -ENOMEM;
	for (size_t i = 0; r == 0 && i < n_claims; i++) {
		copies[i] = claims[i];
		copies[i].last_run = 0;
		order[i] = &copies[i];
		coverage[i] = 0;
	}
	while (r == 0 && !turn.has_all && rotation.n_turns < FORECAST_TURNS) {
		r = rotation_next(&rotation, order, n_claims, available, &turn);
		for (size_t i = 0; i < n_claims; i++)
			coverage[i] += turn_has(&turn, &claims[i]);
	}
	for (size_t i = 0; r == 0 && i < n_claims; i++)
		coverage[i] /= (double)rotation.n_turns;
	rotation_clear(&rotation);
	free(order);
	free(copies);
	return r;
}
