/* What cputrack and cpustat have in common: sets that take turns, their columns, and the help. */
#pragma once

#include <getopt.h>

#include "client/cpcctl/output/output.h"
#include "client/libcpc/requests.h"

struct pic_set {
	const char *spec;
	struct requests requests;
	uint64_t pics;
	struct cpcd_set *set;
};

/* Starts zeroed but for the usage. */
struct pic_tool {
	const char *usage;
	bool shows_tick;
	bool hides_title;
	bool names_functions;
	struct pic_set *sets;
	size_t n_sets;

	struct cpcd_client *client;
	struct counters counters;
	struct output output;
	uint64_t start_ns;
};

/* Takes a result of getopt_long() that is not the tool's own. Gives -1 to go on, or else the exit status. */
int pic_tool_option(struct pic_tool *tool, int option, char **argv);
extern const struct option pic_tool_long_options[];

/* A time of at least a millisecond. */
int parse_seconds(const char *what, const char *text, uint64_t *ns);

/* Connects, parses the sets, and opens `path` or standard output. Gives the exit status. Close it in any case. */
int pic_tool_open(struct pic_tool *tool, const char *path);
int pic_tool_close(struct pic_tool *tool, int status);

/* Each passes on a result, and complains of a failure: of libcpc's parts, and of libcpcd. */
int pic_tool_check_fault(const struct pic_tool *tool, const char *function, int result);
int pic_tool_check(const struct pic_tool *tool, const char *function, int result);

/* The title after the tool's own columns; a row's first column; and its last ones. NULL counts are blanks. */
void print_count_titles(const struct pic_tool *tool);
void print_time(const struct pic_tool *tool);
void print_counts(const struct pic_tool *tool, const struct pic_set *set, const struct cpcd_buf *counts,
                  const char *remark);
