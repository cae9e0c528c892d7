#include "proto/util/cpu_list.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

unsigned cpu_list_next(const struct cpu_list *list, unsigned from) {
	for (unsigned word = from / 64, first = from % 64; word < ARRAY_SIZE(list->words); word++, first = 0) {
		unsigned bit = next_bit(list->words[word], first);
		if (bit < 64)
			return word * 64 + bit;
	}
	return CPU_LIMIT;
}

unsigned cpu_list_count(const struct cpu_list *list) {
	unsigned count = 0;
	for (size_t word = 0; word < ARRAY_SIZE(list->words); word++)
		count += count_bits(list->words[word]);
	return count;
}

unsigned cpu_list_limit(const struct cpu_list *list) {
	unsigned limit = 0;
	FOR_EACH_CPU (cpu, list)
		limit = cpu + 1;
	return limit;
}

static bool take_cpu(const char **text, unsigned *cpu) {
	*text += strspn(*text, " \t");
	if (**text < '0' || **text > '9')
		return false;
	char *end;
	unsigned long value = strtoul(*text, &end, 10);
	*text = end + strspn(end, " \t");
	*cpu = (unsigned)value;
	return value < CPU_LIMIT;
}

int cpu_list_parse(const char *text, struct cpu_list *out) {
	*out = (struct cpu_list){0};
	if (!*text)
		return 0;
	for (;; text++) {
		unsigned first;
		if (!take_cpu(&text, &first))
			return -EINVAL;
		unsigned last = first;
		if (*text == '-') {
			text++;
			if (!take_cpu(&text, &last) || last < first)
				return -EINVAL;
		}
		for (unsigned cpu = first; cpu <= last; cpu++)
			cpu_list_add(out, cpu);
		if (*text != ',')
			return *text ? -EINVAL : 0;
	}
}

int cpu_list_read(int dir_fd, const char *path, struct cpu_list *out) {
	char text[CPU_LIMIT * 3];
	int r = read_text_at(dir_fd, path, text, sizeof(text));
	return r < 0 ? r : cpu_list_parse(text, out);
}

int cpu_list_of_host(const char *state, struct cpu_list *out) {
	char path[64];
	snprintf(path, sizeof(path), "/sys/devices/system/cpu/%s", state);
	return cpu_list_read(AT_FDCWD, path, out);
}

char *cpu_list_format(const struct cpu_list *list) {
	size_t size = cpu_list_count(list) * sizeof("8191,") + 1, length = 0;
	char *text = calloc(1, size);
	if (!text)
		return NULL;
	FOR_EACH_CPU (cpu, list) {
		bool follows = cpu && cpu_list_has(list, cpu - 1);
		if (!follows || !cpu_list_has(list, cpu + 1))
			length += (size_t)snprintf(text + length, size - length, "%s%u", follows ? "-" : length ? "," : "", cpu);
	}
	return text;
}

char *cpu_list_words(const struct cpu_list *list) {
	char *numbers = cpu_list_format(list), *words;
	if (!numbers || asprintf(&words, "%s %s", cpu_list_count(list) == 1 ? "CPU" : "CPUs", numbers) < 0)
		words = NULL;
	free(numbers);
	return words;
}
