#include "daemon/engine/pics/avoided_pics.h"

#include "pcbe/pmu.h"

#define SHORTEST_NS (16 * NS_PER_MS)
#define LONGEST_NS NS_PER_S
#define MEMORY_NS NS_PER_S /* a loss this soon after going back is taken to be the same user's doing */

void avoided_pics_add(struct avoided_pics *avoided, uint64_t lost_pics, uint64_t now_ns) {
	if (now_ns - avoided->lost_ns >= avoided->length_ns + MEMORY_NS)
		*avoided = (struct avoided_pics){0};
	/* The fixed PICs have one control register, which the kernel writes whole from a copy of its own. */
	avoided->pics |= lost_pics & ~GENERAL_PICS ? lost_pics | ~GENERAL_PICS : lost_pics;
	avoided->lost_ns = now_ns;
	avoided->length_ns = max_u64(SHORTEST_NS, min_u64(2 * avoided->length_ns, LONGEST_NS));
}
