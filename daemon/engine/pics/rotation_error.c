#include "daemon/engine/pics/rotation_error.h"

#include <math.h>

#define FEWEST_TURNS 4

/* Less time off a PIC than this part of the running time needs no turns to judge it by. */
#define SLIGHT_PART 100

/* Turns vary in length, so even a slow change of rate is weighted unevenly. This is that part of its variance. */
#define UNEVEN_PART 8

/* Rotating disturbs what it counts, which no number of turns averages out. As a part of what is made up. */
#define DISTURBANCE 0.004

struct turn_sums turns_sum(const struct turns *turns) {
	const struct turn_count *open = &turns->open, *previous = &turns->previous;
	struct turn_sums sums = turns->closed;
	if (!(open->run_ns > 0))
		return sums;
	sums.n_turns++;
	sums.count += open->count;
	sums.run_ns += open->run_ns;
	sums.squares += open->count * open->count / open->run_ns;
	if (previous->run_ns > 0) {
		double step = open->count / open->run_ns - previous->count / previous->run_ns;
		sums.steps += step * step * open->run_ns * previous->run_ns / 2;
	}
	return sums;
}

void turns_take(struct turns *turns, uint64_t number, uint64_t count, uint64_t run_ns) {
	if (number != turns->open.number && turns->open.run_ns > 0) {
		turns->closed = turns_sum(turns);
		turns->previous = turns->open;
		turns->open = (struct turn_count){0};
	}
	turns->open.number = number;
	turns->open.count += (double)count;
	turns->open.run_ns += (double)run_ns;
}

void turn_sums_add(struct turn_sums *sum, const struct turn_sums *term, double sign) {
	sum->n_turns += sign * term->n_turns;
	sum->count += sign * term->count;
	sum->run_ns += sign * term->run_ns;
	sum->squares += sign * term->squares;
	sum->steps += sign * term->steps;
}

/* What turns like these leave open of a sum over as many others. */
static double scatter_of(const struct turn_sums *sums) {
	if (sums->n_turns < 1 || !(sums->run_ns > 0))
		return 0;
	double spread = sums->squares - sums->count * sums->count / sums->run_ns;
	return fmax(sums->steps, 0) + fmax(spread, 0) * sums->run_ns / sums->n_turns / UNEVEN_PART;
}

double turn_judge_variance(struct turn_judge *judge, const struct tally *raw, const struct turn_sums *sums) {
	struct tally fresh = tally_sub(raw, &judge->judged);
	struct turn_sums fresh_sums = *sums;
	turn_sums_add(&fresh_sums, &judge->judged_sums, -1);
	uint64_t off_ns = fresh.enabled_ns - min_u64(fresh.running_ns + fresh.offline_ns, fresh.enabled_ns);
	if (!fresh.running_ns || (off_ns > fresh.running_ns / SLIGHT_PART && fresh_sums.n_turns < FEWEST_TURNS))
		return judge->variance;
	double odds = (double)off_ns / (double)fresh.running_ns, disturbance = DISTURBANCE * odds * (double)fresh.count;
	judge->variance += fmax(fresh.variance, 0) * (1 + odds) * (1 + odds) + scatter_of(&fresh_sums) * odds * (1 + odds) +
	                   disturbance * disturbance;
	judge->judged = *raw;
	judge->judged_sums = *sums;
	return judge->variance;
}
