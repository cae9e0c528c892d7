#include "client/cpcctl/compare/side.h"

#include <string.h>

#include "client/cpcctl/message.h"

static const char *or_unknown(const char *text) {
	return *text ? text : "unknown";
}

static int check_pair(const struct side *first, const struct side *second) {
	const struct saved_run *a = first->runs, *b = second->runs;
	if (strcmp(a->processor, b->processor) != 0)
		return fail(-EINVAL,
		            "the processor of '%s' is %s, and that of '%s' is %s: their counts cannot be compared; count both "
		            "on one kind of processor",
		            first->text, or_unknown(a->processor), second->text, or_unknown(b->processor));
	if (strcmp(a->request.target, b->request.target) != 0)
		return fail(-EINVAL, "the target of '%s' is '%s', and that of '%s' is '%s'; count the same kind for both",
		            first->text, a->request.target, second->text, b->request.target);
	if (a->request.regions != b->request.regions)
		return fail(-EINVAL,
		            "'%s' has the cost of counting regions in its counts, and '%s' has not; give --regions for both, "
		            "or for neither",
		            (a->request.regions ? first : second)->text, (a->request.regions ? second : first)->text);
	return 0;
}

static int check_saved(const struct side *side, bool by_region) {
	if (by_region && !side->runs->request.regions)
		return fail(-EINVAL, "'%s' has no regions; save it with --regions", side->text);
	for (size_t i = 0; i < side->runs->n_runs; i++)
		if (side->runs->runs[i].exit_status)
			return fail(-EINVAL, "run %zu of '%s' failed or was cut short, with status %d; save it again", i + 1,
			            side->text, side->runs->runs[i].exit_status);
	return 0;
}

int sides_check_alike(const struct side *sides, size_t n_sides, bool by_region) {
	int r = 0;
	for (size_t i = 0; r == 0 && i < n_sides; i++)
		r = check_saved(&sides[i], by_region);
	for (size_t i = 1; r == 0 && i < n_sides; i++)
		r = check_pair(&sides[0], &sides[i]);
	return r;
}
