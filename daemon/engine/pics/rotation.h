/*
 * Chooses each frame for one PMU on one CPU. Pure.
 *
 * Users take turns to lead a frame, so that even a group that needs every PIC gets to run. The other PICs go, one
 * group at a time, to whichever user has had the fewest. Each user's groups run in the order of their waiting.
 */
#pragma once

#include "daemon/engine/pics/placement.h"

/* One user's wish to have one group counted. Equal requests have the same need. */
struct claim {
	uid_t uid;
	struct need **needs;
	size_t n_needs;
	uint64_t last_run; /* kept by the rotation; 0 at first */
};

struct turn {
	struct need *needs[PIC_LIMIT];
	struct place places[PIC_LIMIT];
	size_t n_needs;
	bool has_all; /* nothing was left out, so there is no call to rotate */
};

/* Starts zeroed. */
struct rotation {
	struct rotation_user *users;
	size_t n_users;
	uint64_t n_turns;
	uint64_t n_runs;
	bool had_all; /* the latest turn */
};

/* Reorders `claims`. */
int rotation_next(struct rotation *rotation, struct claim **claims, size_t n_claims, struct resources available,
                  struct turn *turn);
void rotation_clear(struct rotation *rotation);

/* The share of frames that each claim would be in. Changes no claim. */
int rotation_forecast(const struct claim *claims, size_t n_claims, struct resources available, double *coverage);

/* The index of a need in a turn, or -1. */
int turn_find(const struct turn *turn, const struct need *need);
