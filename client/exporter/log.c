#include "client/exporter/log.h"

#include <stdarg.h>
#include <stdio.h>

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
