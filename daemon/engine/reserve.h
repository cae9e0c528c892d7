/* The general PICs that the msr back end leaves to others. A plain value. */
#pragma once

struct reserve {
	unsigned n_pics;
};
