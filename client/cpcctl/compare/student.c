#include "client/cpcctl/compare/student.h"

#include <math.h>

#include "proto/util/support.h"

/*
 * With tan(a) = t / sqrt(degrees), the probability within +-t is sin(a) times a finite series in cos(a). The endless
 * series gives 1, so the tails are the rest of it, which has no cancellation.
 */
static double both_tails(size_t degrees, double t) {
	double cos_squared = (double)degrees / ((double)degrees + t * t), sum = 0;
	double term = degrees % 2 ? M_2_PI * square_root(cos_squared) : 1;
	for (size_t power = degrees % 2; term > sum * 1e-12; power += 2) {
		if (power >= degrees)
			sum += term;
		term *= cos_squared * (double)(power + 1) / (double)(power + 2);
	}
	return sum * square_root(1 - cos_squared);
}

static double search(size_t degrees, double risk) {
	double below = 1, above = 2;
	while (both_tails(degrees, above) > risk) {
		below = above;
		above *= 2;
	}
	while (above - below > below * 1e-6) {
		double middle = (below + above) / 2;
		*(both_tails(degrees, middle) > risk ? &below : &above) = middle;
	}
	return above;
}

double student_quantile(size_t degrees, double risk) {
	/* A comparison has two risks, and asks for each again with every row. */
	static struct known { double risk, quantile; } known[MOST_DEGREES + 1][2];
	degrees = min_u64(degrees, MOST_DEGREES);
	struct known *pair = known[degrees];
	if (pair[0].risk != risk) {
		struct known other = pair[1];
		pair[1] = pair[0];
		pair[0] = other.risk == risk ? other : (struct known){risk, search(degrees, risk)};
	}
	return pair[0].quantile;
}
