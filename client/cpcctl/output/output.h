/* Where results go. An error in writing them is a failure. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

struct output {
	FILE *file;
	const char *name;
	bool failed;
	bool may_be_left;       /* a reader that has gone is no cause for complaint, and gives -EPIPE */
	bool holds_old, is_new; /* until the first flush: the file is as it was; there was none */
};

/*
 * Opens `path`, or if that is NULL a buffered copy of `standard_fd`, and finds out now whether it takes writes. A file
 * that is closed with no write and no flush stays as it was.
 */
int output_open(struct output *output, const char *path, bool append, int standard_fd);

/* Each complains of the first error only. Closing accepts a zeroed one. */
int output_flush(struct output *output);
int output_close(struct output *output);
