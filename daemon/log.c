#include "daemon/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <systemd/sd-journal.h>

#include "daemon/engine/workers.h"

#define BACKLOG_MAX 64

struct entry {
	int priority;
	uid_t uid;
	pid_t pid; /* below 0: no client is to blame */
	char text[1024];
};

static bool to_journal;
static bool uses_backlog;
static int least_urgent = LOG_INFO;

/* It has a thread for as long as it has entries. */
static struct {
	pthread_mutex_t lock;
	pthread_cond_t written;
	bool has_thread;
	size_t first;
	size_t n_entries;
	size_t n_left_out; /* after the last entry */
} backlog = {.lock = PTHREAD_MUTEX_INITIALIZER, .written = PTHREAD_COND_INITIALIZER};

static struct entry backlog_entries[BACKLOG_MAX];

void log_open(void) {
	to_journal = writes_to_journal();
}

void log_be_quiet(void) {
	least_urgent = LOG_ERR;
}

void log_stop_waiting(void) {
	struct stat file;
	uses_backlog = to_journal || fstat(STDERR_FILENO, &file) < 0 || !S_ISREG(file.st_mode);
}

/* Not through stdio, whose lock a thread that waits here would hold. */
static void write_out(const struct entry *entry) {
	if (to_journal && sd_journal_send("MESSAGE=%s", entry->text, "PRIORITY=%d", entry->priority,
	                                  "SYSLOG_IDENTIFIER=cpcd", entry->pid < 0 ? NULL : "CPCD_CLIENT_UID=%u",
	                                  entry->uid, "CPCD_CLIENT_PID=%d", entry->pid, NULL) >= 0)
		return;
	char line[sizeof(entry->text) + 32];
	int length =
		snprintf(line, sizeof(line), "cpcd: %s%s\n", entry->priority == LOG_WARNING ? "warning: " : "", entry->text);
	for (ssize_t done = 0, size = 0; done < length && (size >= 0 || errno == EINTR); done += size > 0 ? size : 0)
		size = write(STDERR_FILENO, line + done, (size_t)(length - done));
}

static bool take_from_backlog(struct entry *entry) {
	pthread_mutex_lock(&backlog.lock);
	bool has_entry = backlog.has_thread = backlog.n_entries || backlog.n_left_out;
	if (backlog.n_entries) {
		*entry = backlog_entries[backlog.first];
		backlog.first = --backlog.n_entries ? (backlog.first + 1) % BACKLOG_MAX : 0;
	} else if (backlog.n_left_out) {
		*entry = (struct entry){.priority = LOG_WARNING, .pid = -1};
		snprintf(entry->text, sizeof(entry->text), "%zu messages were left out, since the log was not read in time",
		         backlog.n_left_out);
		backlog.n_left_out = 0;
	} else {
		pthread_cond_broadcast(&backlog.written);
	}
	pthread_mutex_unlock(&backlog.lock);
	return has_entry;
}

static void *write_backlog(void *context UNUSED) {
	for (struct entry entry; take_from_backlog(&entry);)
		write_out(&entry);
	return NULL;
}

/* If no thread can be had, the next message tries again. */
static void add_to_backlog(const struct entry *entry) {
	pthread_mutex_lock(&backlog.lock);
	if (backlog.n_left_out || backlog.n_entries == BACKLOG_MAX)
		backlog.n_left_out++;
	else
		backlog_entries[(backlog.first + backlog.n_entries++) % BACKLOG_MAX] = *entry;
	pthread_t thread;
	if (!backlog.has_thread && (backlog.has_thread = start_thread(&thread, "cpcd-log", write_backlog, NULL) == 0))
		pthread_detach(thread);
	pthread_mutex_unlock(&backlog.lock);
}

void log_flush(void) {
	struct timespec deadline = timespec_of(monotonic_ns() + NS_PER_S);
	pthread_mutex_lock(&backlog.lock);
	while (backlog.has_thread &&
	       pthread_cond_clockwait(&backlog.written, &backlog.lock, CLOCK_MONOTONIC, &deadline) == 0)
		continue;
	pthread_mutex_unlock(&backlog.lock);
}

static void write_entry(int priority, uid_t uid, pid_t pid, const char *format, va_list arguments) {
	if (priority > least_urgent)
		return;
	struct entry entry = {.priority = priority, .uid = uid, .pid = pid};
	int length = pid < 0 ? 0 : snprintf(entry.text, sizeof(entry.text), "client %d of uid %u: ", pid, uid);
	vsnprintf(entry.text + length, sizeof(entry.text) - (size_t)length, format, arguments);
	make_printable(entry.text);
	if (uses_backlog)
		add_to_backlog(&entry);
	else
		write_out(&entry);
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
