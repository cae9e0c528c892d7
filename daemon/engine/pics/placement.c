#include "daemon/engine/pics/placement.h"

#include <string.h>

struct search {
	const struct need *needs[PIC_LIMIT]; /* those that are counting come first, so that they stay put and exact */
	size_t n_needs;
	struct place places[PIC_LIMIT];
	int holders[PIC_LIMIT]; /* by PIC: the index of a need, or -1 */
	uint64_t extra_values[EXTRA_LIMIT];
};

static bool is_paired(const struct need *need) {
	return need->encoding.flags & ENCODING_PAIRED;
}

/* Takes the next choice out of `choices`: the preferred one first, then the highest. Fixed PICs are the highest, and
 * the kernel takes general ones from the lowest up. */
static unsigned take_choice(uint64_t *choices, int preferred) {
	bool can_stay = preferred >= 0 && *choices & BIT(preferred);
	unsigned choice = can_stay ? (unsigned)preferred : highest_bit(*choices);
	*choices &= ~BIT(choice);
	return choice;
}

/* Kuhn's augmenting path, which moves another need only if no PIC is vacant. */
static bool augment(struct search *search, int index, uint64_t *unvisited) {
	const struct need *need = search->needs[index];
	for (int may_move = 0; may_move <= 1; may_move++) {
		for (uint64_t choices = need->encoding.pics & *unvisited; choices; choices &= *unvisited) {
			unsigned pic = take_choice(&choices, need->place.pic);
			int holder = search->holders[pic];
			if (holder >= 0 && !may_move)
				continue;
			*unvisited &= ~BIT(pic);
			if (holder < 0 || augment(search, holder, unvisited)) {
				search->holders[pic] = index;
				search->places[index].pic = (int)pic;
				return true;
			}
		}
	}
	return false;
}

static bool match_singles(struct search *search, uint64_t pics) {
	memset(search->holders, -1, sizeof(search->holders));
	for (size_t i = 0; i < search->n_needs; i++) {
		uint64_t unvisited = pics;
		if (!is_paired(search->needs[i]) && !augment(search, (int)i, &unvisited))
			return false;
	}
	return true;
}

/* A matching cannot express pairs, but there are few ways to place them: try each. */
static bool place_pairs(struct search *search, size_t from, uint64_t pics) {
	while (from < search->n_needs && !is_paired(search->needs[from]))
		from++;
	if (from == search->n_needs)
		return match_singles(search, pics);
	const struct need *need = search->needs[from];
	uint64_t in_use = 0;
	for (size_t i = 0; i < search->n_needs; i++)
		if (i != from && search->needs[i]->place.pic >= 0)
			in_use |= BIT(search->needs[i]->place.pic);
	uint64_t possible = need->encoding.pics & pics & pics >> 1, vacant = possible & ~(in_use | in_use >> 1);
	for (possible &= ~vacant; vacant || possible;) {
		unsigned pic = take_choice(vacant ? &vacant : &possible, need->place.pic);
		search->places[from].pic = (int)pic;
		if (place_pairs(search, from + 1, pics & ~(BIT(pic) | BIT(pic + 1))))
			return true;
	}
	return false;
}

/* Needs can share an extra register only if they want the same value in it. */
static bool place_extras(struct search *search, size_t from, unsigned available, unsigned taken) {
	while (from < search->n_needs && !search->needs[from]->encoding.extras)
		from++;
	if (from == search->n_needs)
		return true;
	const struct need *need = search->needs[from];
	for (uint64_t choices = need->encoding.extras & available; choices;) {
		unsigned extra = take_choice(&choices, need->place.pic >= 0 ? (int)need->place.extra : -1);
		if (taken & BIT(extra) && search->extra_values[extra] != need->encoding.config[1])
			continue;
		search->extra_values[extra] = need->encoding.config[1];
		search->places[from].extra = extra;
		if (place_extras(search, from + 1, available, taken | 1U << extra))
			return true;
	}
	return false;
}

bool placement_find(struct need *const *needs, size_t n_needs, struct resources available, struct place *places) {
	if (n_needs > count_bits(available.pics))
		return false;
	struct search search = {0};
	size_t ranks[PIC_LIMIT] = {0};
	for (int placed = 1; placed >= 0; placed--) {
		for (size_t i = 0; i < n_needs; i++) {
			if ((needs[i]->place.pic >= 0) == placed) {
				ranks[i] = search.n_needs;
				search.needs[search.n_needs++] = needs[i];
			}
		}
	}
	if (!place_extras(&search, 0, available.extras, 0) || !place_pairs(&search, 0, available.pics))
		return false;
	for (size_t i = 0; i < n_needs; i++)
		places[i] = search.places[ranks[i]];
	return true;
}
