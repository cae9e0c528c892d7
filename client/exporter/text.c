#include "client/exporter/text.h"

#include <ctype.h>
#include <stdio.h>

#include "proto/util/cgroup_name.h"

void text_add_bytes(struct text *text, const char *bytes, size_t length) {
	size_t needed = text->length + length + 1;
	if (needed > text->capacity && array_reserve(&text->bytes, &text->capacity, needed, 1) < 0) {
		text->failed = true;
		return;
	}
	memcpy(text->bytes + text->length, bytes, length);
	text->length += length;
}

/* Not printf(), which would be most of the cost of a scrape. */
static void add_digits(struct text *text, uint64_t value, size_t at_least) {
	char digits[20];
	size_t n = 0;
	for (; value || n < at_least; value /= 10)
		digits[sizeof(digits) - ++n] = (char)('0' + value % 10);
	text_add_bytes(text, digits + sizeof(digits) - n, n);
}

void text_add_u64(struct text *text, uint64_t value) {
	add_digits(text, value, 1);
}

void text_add_seconds(struct text *text, uint64_t ns) {
	text_add_u64(text, ns / NS_PER_S);
	if (ns % NS_PER_S) {
		text_add(text, ".");
		add_digits(text, ns % NS_PER_S, 9);
	}
}

/* The program never calls setlocale(), so the radix character is a point. */
void text_add_double(struct text *text, double value) {
	char number[32];
	snprintf(number, sizeof(number), "%.15g", value);
	text_add(text, number);
}

static bool needs_percent(const char *at, size_t length) {
	return !length || is_control_character(at, length) ||
	       (at[0] == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]));
}

void text_add_quoted(struct text *text, const char *value, size_t size) {
	text_add(text, "\"");
	for (size_t left = size, length; left; value += length, left -= length) {
		length = utf8_length(value, left);
		if (needs_percent(value, length)) {
			char code[4];
			snprintf(code, sizeof(code), "%%%02X", (unsigned char)*value);
			text_add(text, code);
			length = 1;
			continue;
		}
		if (*value == '"' || *value == '\\')
			text_add(text, "\\");
		text_add_bytes(text, value, length);
	}
	text_add(text, "\"");
}

void text_add_label(struct text *text, const char *name, const char *value) {
	text_add(text, name);
	text_add(text, "=");
	text_add_quoted(text, value, strlen(value));
}

static struct span span_of(const char *string) {
	return (struct span){string, string ? strlen(string) : 0};
}

void text_add_cgroup(struct text *text, const char *path, bool as_json) {
	struct cgroup_name name = cgroup_name_of(path);
	const struct {
		const char *key;
		struct span value;
	} labels[] = {
		{"cgroup", span_of(path)},
		{"kind", span_of(cgroup_kind_name(name.kind))},
		{"unit", name.unit},
		{"pod_uid", span_of(name.pod_uid)},
		{"container_id", name.container_id},
		{"qos", span_of(name.qos)},
		{"slurm_job", name.slurm_job},
		{"slurm_step", name.slurm_step},
	};
	for (size_t i = 0; i < ARRAY_SIZE(labels); i++) {
		if (!labels[i].value.length)
			continue;
		text_add(text, i ? "," : "");
		text_add(text, as_json ? "\"" : "");
		text_add(text, labels[i].key);
		text_add(text, as_json ? "\":" : "=");
		text_add_quoted(text, labels[i].value.text, labels[i].value.length);
	}
}

char *text_take(struct text *text) {
	text_add(text, "");
	struct text taken = *text;
	*text = (struct text){0};
	if (taken.failed) {
		free(taken.bytes);
		return NULL;
	}
	taken.bytes[taken.length] = '\0';
	return taken.bytes;
}
