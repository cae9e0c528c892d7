#include "daemon/engine/pics/avoided_pics.h"

#include "pcbe/pmu.h"

#define SHORTEST_NS (16 * NS_PER_MS)
#define LONGEST_NS NS_PER_S
#define MEMORY_NS NS_PER_S /* a loss this soon after going back is taken to be the same user's doing */

void avoidance_add(struct avoidance *avoidance, uint64_t lost_pics, uint64_t now_ns) {
	if (now_ns - avoidance->lost_ns >= avoidance->length_ns + MEMORY_NS)
		*avoidance = (struct avoidance){0};
	/* The fixed PICs have one control register, which the kernel writes whole from a copy of its own. */
	avoidance->pics |= lost_pics & ~GENERAL_PICS ? lost_pics | ~GENERAL_PICS : lost_pics;
	avoidance->lost_ns = now_ns;
	avoidance->length_ns = max_u64(SHORTEST_NS, min_u64(2 * avoidance->length_ns, LONGEST_NS));
}
