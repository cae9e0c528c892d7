#include "pcbe/events/event_list.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "proto/spec.h"

#define TEXT_BLOCK_SIZE 32768

/* A table has tens of thousands of short strings, which all go at once. */
struct text_block {
	struct text_block *previous;
	size_t used, size;
	char bytes[];
};

char *event_list_keep_part(struct event_list *list, const char *text, size_t length) {
	static char nothing[1];
	struct text_block *block = list->texts;
	if (!block || block->size - block->used <= length) {
		size_t size = max_u64(TEXT_BLOCK_SIZE, length + 1);
		if (!(block = malloc(sizeof(*block) + size))) {
			list->out_of_memory = true;
			return nothing;
		}
		*block = (struct text_block){.previous = list->texts, .size = size};
		list->texts = block;
	}
	char *copy = memcpy(block->bytes + block->used, text, length);
	copy[length] = '\0';
	block->used += length + 1;
	return copy;
}

char *event_list_keep(struct event_list *list, const char *text) {
	return event_list_keep_part(list, text, strlen(text));
}

char *event_list_print(struct event_list *list, const char *format, ...) {
	char text[512];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	return event_list_keep(list, text);
}

void event_list_add(struct event_list *list, const struct event *event) {
	if (ARRAY_APPEND(list->events, list->n_events))
		list->events[list->n_events - 1] = *event;
	else
		list->out_of_memory = true;
}

void event_list_add_metric(struct event_list *list, const struct metric *metric) {
	if (ARRAY_APPEND(list->metrics, list->n_metrics))
		list->metrics[list->n_metrics - 1] = *metric;
	else
		list->out_of_memory = true;
}

static void add_name(struct event_list *list, const char *name, const struct event *event) {
	if (ARRAY_APPEND(list->names, list->n_names))
		list->names[list->n_names - 1] = (struct event_name){name, event};
	else
		list->out_of_memory = true;
}

static int compare_names(const void *left, const void *right) {
	const struct event_name *a = left, *b = right;
	int order = strcasecmp(a->name, b->name);
	return order ? order : (a->event > b->event) - (a->event < b->event);
}

int event_list_index(struct event_list *list) {
	for (size_t i = 0; i < list->n_events; i++) {
		const struct event *event = &list->events[i];
		add_name(list, event->name, event);
		char synonym[64];
		for (const char *rest = event->synonyms; next_word(&rest, " ", synonym, sizeof(synonym));)
			add_name(list, event_list_keep(list, synonym), event);
	}
	if (list->out_of_memory) {
		event_list_clear(list);
		return -ENOMEM;
	}
	if (list->n_names)
		qsort(list->names, list->n_names, sizeof(*list->names), compare_names);
	return 0;
}

void event_list_clear(struct event_list *list) {
	while (list->texts) {
		struct text_block *block = list->texts;
		list->texts = block->previous;
		free(block);
	}
	free(list->events);
	free(list->metrics);
	free(list->names);
	*list = (struct event_list){0};
}

size_t event_list_find(const struct event_list *list, const char *name, const struct event_name **first) {
	size_t low = 0, high = list->n_names;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (strcasecmp(list->names[middle].name, name) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	while (high < list->n_names && !strcasecmp(list->names[high].name, name))
		high++;
	*first = high > low ? &list->names[low] : NULL;
	return high - low;
}

bool next_word(const char **cursor, const char *separators, char *word, size_t size) {
	if (!*cursor)
		return false;
	const char *start = *cursor + strspn(*cursor, separators);
	size_t length = strcspn(start, separators);
	*cursor = start + length;
	*(char *)mempcpy(word, start, min_u64(length, size - 1)) = '\0';
	return length > 0;
}

void make_lower_case(char *text) {
	for (; *text; text++)
		*text = (char)tolower((unsigned char)*text);
}

void make_dotted(char *name) {
	char *to = name;
	for (const char *from = name; *from;) {
		size_t qualifier = spec_qualifier_length(from);
		*to++ = *(qualifier ? "." : from);
		from += qualifier ? qualifier : 1;
	}
	*to = '\0';
}
