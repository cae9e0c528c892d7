#include "daemon/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <systemd/sd-journal.h>

static bool to_journal;
static int least_urgent = LOG_INFO;

void log_open(void) {
	to_journal = writes_to_journal();
}

void log_be_quiet(void) {
	least_urgent = LOG_ERR;
}

/* A `pid` below 0 means that no client is to blame. */
static void write_entry(int priority, uid_t uid, pid_t pid, const char *format, va_list arguments) {
	if (priority > least_urgent)
		return;
	char text[1024];
	int length = pid < 0 ? 0 : snprintf(text, sizeof(text), "client %d of uid %u: ", pid, uid);
	vsnprintf(text + length, sizeof(text) - (size_t)length, format, arguments);
	make_printable(text);
	if (to_journal && sd_journal_send("MESSAGE=%s", text, "PRIORITY=%d", priority, "SYSLOG_IDENTIFIER=cpcd",
	                                  pid < 0 ? NULL : "CPCD_CLIENT_UID=%u", uid, "CPCD_CLIENT_PID=%d", pid, NULL) >= 0)
		return;
	fprintf(stderr, "cpcd: %s%s\n", priority == LOG_WARNING ? "warning: " : "", text);
}

void log_message(int priority, const char *format, ...) {
	va_list arguments;
	va_start(arguments, format);
	write_entry(priority, 0, -1, format, arguments);
	va_end(arguments);
}

void log_client(int priority, uid_t uid, pid_t pid, const char *format, ...) {
	va_list arguments;
	va_start(arguments, format);
	write_entry(priority, uid, pid, format, arguments);
	va_end(arguments);
}
