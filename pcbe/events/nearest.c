/* Suggestions for a mistyped name. */
#include <ctype.h>
#include <string.h>

#include "pcbe/events/catalog.h"
#include "pcbe/events/layers.h"

/* With DISTANCE_MAX, this bounds the work that a client can cause. */
#define LENGTH_MAX 96
#define DISTANCE_MAX 3

static int folded(char c) {
	return c == '-' || c == '.' ? '_' : tolower((unsigned char)c);
}

/* Edits from one to the other, a swap of neighbours being one. Gives more than `limit` as soon as it is. */
static size_t distance(const char *a, size_t a_length, const char *b, size_t limit) {
	size_t b_length = strlen(b);
	if (b_length > LENGTH_MAX || b_length + limit < a_length || a_length + limit < b_length)
		return limit + 1;
	size_t rows[3][LENGTH_MAX + 1];
	for (size_t j = 0; j <= b_length; j++)
		rows[0][j] = j;
	for (size_t i = 1; i <= a_length; i++) {
		size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
		size_t least = row[0] = i;
		int letter = folded(a[i - 1]);
		for (size_t j = 1; j <= b_length; j++) {
			int other = folded(b[j - 1]);
			row[j] = min_u64(min_u64(row[j - 1], above[j]) + 1, above[j - 1] + (letter != other));
			if (i > 1 && j > 1 && letter == folded(b[j - 2]) && other == folded(a[i - 2]))
				row[j] = min_u64(row[j], two_above[j - 2] + 1);
			least = min_u64(least, row[j]);
		}
		if (least > limit)
			return least;
	}
	return rows[a_length % 3][b_length];
}

const char *catalog_nearest(const struct catalog *catalog, const char *name) {
	size_t length = strnlen(name, LENGTH_MAX + 1);
	if (length > LENGTH_MAX)
		return NULL;
	const char *nearest = NULL, *longer = NULL;
	size_t to_beat = min_u64(DISTANCE_MAX, length / 3) + 1;
	for (enum layer layer = 0; layer < N_LAYERS; layer++) {
		const struct event_list *list = catalog_layer(catalog, layer);
		for (size_t i = 0; i < list->n_names && to_beat; i++) {
			const char *known = list->names[i].name;
			size_t edits = distance(name, length, known, to_beat - 1);
			if (edits < to_beat) {
				to_beat = edits;
				nearest = known;
			}
			if (!longer && length >= 3 && !strncasecmp(known, name, length))
				longer = known;
		}
	}
	return nearest ? nearest : longer;
}
