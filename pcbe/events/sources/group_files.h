/* The files of pcbe/events/groups/, which the build puts into the program. */
#pragma once

struct group_file {
	const char *name; /* without ".json" */
	const char *text;
};

/* Ends with a zeroed one. */
extern const struct group_file group_files[];
