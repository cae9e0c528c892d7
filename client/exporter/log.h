/* The exporter's log: standard error, with priorities that the journal understands when it is the reader. */
#pragma once

#include <syslog.h>

#include "proto/util/support.h"

void log_line(int priority, const char *format, ...) PRINTF_LIKE(2);
