#pragma once

#include "client/cpcctl/illumos/pic_tool.h"

struct cputrack_options {
	uint64_t interval_ns;
	uint64_t n_ticks; /* 0: no limit */
	bool follows_exec;
	bool follows_fork;
	bool verbose;
	const char *path;
	pid_t pid;
	char **command;
};

/* Gives -1 to go on, or else the exit status. */
int cputrack_parse(struct pic_tool *tool, struct cputrack_options *options, int argc, char **argv);
