/* A side that is a command: its words, and its runs. */
#pragma once

#include <wordexp.h>

#include "client/cpcctl/compare/side.h"
#include "client/cpcctl/stat/runner.h"

/* Starts zeroed, and must be cleared even after a failure. */
struct command_side {
	struct side *side;
	wordexp_t words;
	struct stat_options options;
	struct runner *runner;
};

/* Splits the side's text as a shell would, and runs nothing. */
int command_side_parse(struct command_side *command, struct side *side);

/* Gives the side its empty saved run. The client and the notes must outlive the command. */
int command_side_prepare(struct command_side *command, struct saved_request request, struct cpcd_client *client,
                         struct notes *notes);

/* Runs it once. Fails if the command does, or with -EINTR and *ending_signal if cpcctl is asked to finish. */
int command_side_run(struct command_side *command, bool keep, int *ending_signal);

void command_side_clear(struct command_side *command);
