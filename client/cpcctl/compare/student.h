/* Student's t distribution, without libm. */
#pragma once

#include <stddef.h>

/* More degrees of freedom than this are taken for this many, which widens an interval by less than 2%. */
#define MOST_DEGREES 500

/* The t that is exceeded, on either side, with the probability `risk`, which is below 0.3. */
double student_quantile(size_t degrees, double risk);
