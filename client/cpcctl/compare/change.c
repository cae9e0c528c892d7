#include "client/cpcctl/compare/change.h"

#include "client/cpcctl/compare/student.h"

/*
 * The skewness that a margin allows for, as fitted in tests/compare/test_intervals.c: few runs say little of their own.
 * Disturbances add to a count, so its long tail points up. That of a metric may point either way.
 */
#define LONG_TAIL_SKEW 8
#define SHORT_TAIL_SKEW 1
/* The same for a count that is one off in a few runs, none of which may have been seen. */
#define STEP_SKEW 3
/* A forecast takes the spreads for this much larger, so that it comes true more often than every other time. */
#define FORECAST_RESERVE 1.25

static void moments_add(struct moments *moments, double value) {
	if (!isfinite(value))
		return;
	double distance = value - moments->mean;
	moments->mean += distance / (double)++moments->n;
	moments->squares += distance * (value - moments->mean);
}

static double stddev_of(const struct moments *moments) {
	return moments->n > 1 ? square_root(moments->squares / (double)(moments->n - 1)) : NAN;
}

void summary_add(struct summary *summary, const struct measurement *measurement) {
	bool is_alike = !summary->n_runs++ || summary->state == measurement->state;
	summary->state = is_alike ? measurement->state : CPCD_STATE_ESTIMATED;
	summary->cause = either_cause(summary->cause, measurement->cause);
	if (measurement->state != CPCD_STATE_WAITING)
		moments_add(&summary->counts, (double)measurement->count);
	moments_add(&summary->lows, (double)measurement->low);
	moments_add(&summary->highs, (double)measurement->high);
}

double summary_mean(const struct summary *summary) {
	return summary->counts.n ? summary->counts.mean : NAN;
}

double summary_stddev(const struct summary *summary) {
	return stddev_of(&summary->counts);
}

/* What a side's true mean is known by: the means of its readings' bounds, and how far noise may have moved each. */
struct range {
	double floor, ceiling; /* infinite if a run has no such bound */
	double down, up;
};

static struct range mirrored(struct range range) {
	return (struct range){-range.ceiling, -range.floor, range.up, range.down};
}

/* The runs to take a summary for: its own, or more of the same kind. */
struct outlook {
	double risk; /* 0: leave out the noise */
	size_t least_runs;
	double reserve;
};

static double size_of(double value) {
	return value < 0 ? -value : value;
}

/* A side with fewer runs than the other may not yet have shown its noise, and is taken to have at least as much. */
static double spread_of(const struct moments *own, const struct moments *other) {
	double spread = stddev_of(own), borrowed = other->n > own->n ? stddev_of(other) : 0;
	if (size_of(own->mean) < size_of(other->mean))
		borrowed *= size_of(own->mean / other->mean);
	return borrowed > spread ? borrowed : spread;
}

/* Student's margin, and the first term of Edgeworth's expansion for skew. */
static double margin(const struct moments *own, const struct moments *other, double skew, bool is_count,
                     struct outlook outlook) {
	if (outlook.risk == 0 || own->n < 2)
		return 0;
	size_t n = max_u64(own->n, outlook.least_runs);
	double spread = spread_of(own, other) * outlook.reserve, z = student_quantile(MOST_DEGREES, outlook.risk);
	double tail = is_count && skew * spread < STEP_SKEW ? STEP_SKEW : skew * spread;
	return student_quantile(n - 1, outlook.risk) * spread / square_root((double)n) +
	       tail * (2 * z * z + 1) / (6 * (double)n);
}

static struct range range_of(const struct summary *own, const struct summary *other, struct outlook outlook) {
	return (struct range){
		.floor = own->lows.n == own->n_runs ? own->lows.mean : -INFINITY,
		.ceiling = own->highs.n == own->n_runs ? own->highs.mean : INFINITY,
		.down =
			margin(&own->lows, &other->lows, own->is_count ? SHORT_TAIL_SKEW : LONG_TAIL_SKEW, own->is_count, outlook),
		.up = margin(&own->highs, &other->highs, LONG_TAIL_SKEW, own->is_count, outlook),
	};
}

/*
 * Fieller's limits, with a margin of its own for each side: the ratio r at which top - r * bottom is as large as the
 * margins of the two together. The least ratio is for a top that is surely positive.
 */
static double least_positive_ratio(struct range top, struct range bottom) {
	if (isinf(bottom.ceiling))
		return 0;
	double room = (top.floor - top.down) * (top.floor + top.down), cross = bottom.ceiling * top.down;
	double divisor = top.floor * bottom.ceiling + square_root(bottom.up * bottom.up * room + cross * cross);
	return divisor > 0 ? room / divisor : INFINITY;
}

/* The bottom is not negative. */
static double greatest_ratio(struct range top, struct range bottom) {
	if (top.ceiling + top.up < 0)
		return -least_positive_ratio(mirrored(top), bottom);
	if (isinf(top.ceiling) || bottom.floor <= bottom.down)
		return INFINITY;
	double room = (bottom.floor - bottom.down) * (bottom.floor + bottom.down), cross = top.ceiling * bottom.down;
	return (top.ceiling * bottom.floor + square_root(top.up * top.up * room + cross * cross)) / room;
}

static double estimate_between(const struct summary *baseline, const struct summary *side) {
	double before = summary_mean(baseline), rise = summary_mean(side) - before;
	if (before == 0)
		return rise == 0 ? 0 : rise * INFINITY;
	return rise / size_of(before);
}

static struct change project(const struct summary *baseline, const struct summary *side, struct outlook outlook) {
	struct change change = {estimate_between(baseline, side), -INFINITY, INFINITY};
	if (baseline->n_runs < 2 || side->n_runs < 2)
		return change;
	struct range before = range_of(baseline, side, outlook), after = range_of(side, baseline, outlook);
	double sign = 1;
	if (before.ceiling + before.up < 0) {
		before = mirrored(before);
		sign = -1;
	} else if (!baseline->is_count && before.floor < before.down) {
		return change;
	}
	change.low = -greatest_ratio(mirrored(after), before) - sign;
	change.high = greatest_ratio(after, before) - sign;
	if (side->is_count && change.low < -1)
		change.low = -1;
	return change;
}

struct change change_between(const struct summary *baseline, const struct summary *side, double risk) {
	return project(baseline, side, (struct outlook){risk, 0, 1});
}

/* If all the runs of both sides have one count, there is no rise, even where the count is too small for an interval. */
static bool is_constant(const struct summary *summary, struct outlook outlook) {
	return summary->state == CPCD_STATE_EXACT && summary->counts.n == summary->n_runs && summary->n_runs > 1 &&
	       summary->counts.squares == 0 && max_u64(summary->n_runs, outlook.least_runs) >= SUFFICIENT_RUNS;
}

static enum verdict judge(const struct summary *baseline, const struct summary *side, struct outlook outlook,
                          double limit) {
	if (is_constant(baseline, outlook) && is_constant(side, outlook) && baseline->counts.mean == side->counts.mean)
		return VERDICT_WITHIN;
	struct change change = project(baseline, side, outlook);
	return change.low > limit ? VERDICT_OVER : change.high <= limit ? VERDICT_WITHIN : VERDICT_UNDECIDED;
}

enum verdict change_verdict(const struct summary *baseline, const struct summary *side, double risk, double limit) {
	return judge(baseline, side, (struct outlook){risk, 0, 1}, limit);
}

static bool has_exact_bounds(const struct summary *summary) {
	return summary->state == CPCD_STATE_EXACT && summary->lows.n == summary->n_runs;
}

enum obstacle change_obstacle(const struct summary *baseline, const struct summary *side, double limit) {
	if (!baseline->n_runs || !side->n_runs)
		return OBSTACLE_ABSENT;
	if (baseline->n_runs == 1 || side->n_runs == 1)
		return OBSTACLE_ONE_RUN;
	if (has_exact_bounds(baseline) && has_exact_bounds(side))
		return OBSTACLE_NOISE;
	return judge(baseline, side, (struct outlook){0}, limit) == VERDICT_UNDECIDED ? OBSTACLE_BOUNDS : OBSTACLE_NOISE;
}

/* Every number up to 10, and then round ones that lie about a fifth apart. */
static unsigned next_round_number(unsigned number) {
	unsigned tenth = 1;
	while (tenth * 100 <= number)
		tenth *= 10;
	return number + (number < 10 ? 1 : number < 20 * tenth ? 2 * tenth : number < 50 * tenth ? 5 * tenth : 10 * tenth);
}

unsigned change_runs_needed(const struct summary *baseline, const struct summary *side, double risk, double limit) {
	for (unsigned n = 2; n <= MOST_RUNS; n = next_round_number(n))
		if (n > min_u64(baseline->n_runs, side->n_runs) &&
		    judge(baseline, side, (struct outlook){risk, n, FORECAST_RESERVE}, limit) != VERDICT_UNDECIDED)
			return n;
	return 0;
}
