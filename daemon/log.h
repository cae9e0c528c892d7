/* The daemon's log: structured entries where standard error is the journal, and plain lines elsewhere. Thread-safe. */
#pragma once

#include <syslog.h>

#include "proto/util/support.h"

void log_open(void);

/* Leaves out all but errors. */
void log_be_quiet(void);

/*
 * From now on no message waits for a reader: unless the log is a file, a thread writes it, and what that has no room
 * for is counted and left out.
 */
void log_stop_waiting(void);

/* Before the exit: gives that thread a second to finish. */
void log_flush(void);

void log_message(int priority, const char *format, ...) PRINTF_LIKE(2);

/* For something that a client did. The caller limits the rate. */
void log_client(int priority, uid_t uid, pid_t pid, const char *format, ...) PRINTF_LIKE(4);
