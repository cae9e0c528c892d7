#include "client/exporter/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* The variable alone is not enough: it is inherited by programs whose output goes elsewhere. */
static bool writes_to_journal(void) {
	const char *stream = getenv("JOURNAL_STREAM");
	struct stat status;
	char ours[48];
	if (!stream || fstat(STDERR_FILENO, &status) < 0)
		return false;
	snprintf(ours, sizeof(ours), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
	return !strcmp(stream, ours);
}

void log_line(int priority, const char *format, ...) {
	char text[1024];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	make_printable(text);
	if (writes_to_journal())
		fprintf(stderr, "<%d>%s\n", priority, text);
	else
		fprintf(stderr, "cpcd-exporter: %s%s\n",
		        priority <= LOG_ERR       ? "error: "
		        : priority == LOG_WARNING ? "warning: "
		                                  : "",
		        text);
}
