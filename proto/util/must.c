#include "proto/util/must.h"

#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void *must(void *allocation) {
	if (!allocation)
		errx(EXIT_OWN_FAILURE, "out of memory");
	return allocation;
}

void append_text(char **text, const char *separator, const char *format, ...) {
	char *tail;
	va_list arguments;
	va_start(arguments, format);
	int length = vasprintf(&tail, format, arguments);
	va_end(arguments);
	must(length < 0 ? NULL : tail);
	if (!*text) {
		*text = tail;
		return;
	}
	size_t head = strlen(*text), size = strlen(separator) + (size_t)length + 1;
	*text = must(realloc(*text, head + size));
	snprintf(*text + head, size, "%s%s", separator, tail);
	free(tail);
}
