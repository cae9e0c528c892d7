#include "client/cpcctl/compare/command_side.h"

#include <string.h>

#include "client/cpcctl/message.h"

static const char *splitting_fault(int result) {
	switch (result) {
	case WRDE_BADCHAR:
	case WRDE_CMDSUB:
		return "no shell runs it, so quote | & ; < > ( ) { } and `, or hand them to one, as in \"sh -c 'a | b'\"";
	case WRDE_BADVAL:
		return "it names a variable that is not set";
	case WRDE_SYNTAX:
		return "a quote or a bracket is not closed";
	default:
		return "out of memory";
	}
}

int command_side_parse(struct command_side *command, struct side *side) {
	wordexp_t words = {0};
	int result = wordexp(side->text, &words, WRDE_NOCMD | WRDE_UNDEF);
	if (result != 0)
		return fail(-EINVAL, "cannot split the side '%s' into words: %s", side->text, splitting_fault(result));
	*command = (struct command_side){.side = side, .words = words};
	return words.we_wordc ? 0 : fail(-EINVAL, "the side '%s' has no command", side->text);
}

int command_side_prepare(struct command_side *command, struct saved_request request, struct cpcd_client *client,
                         struct notes *notes) {
	command->options = (struct stat_options){
		.events = request.events ? must(strdup(request.events)) : NULL,
		.metrics = request.metrics ? must(strdup(request.metrics)) : NULL,
		.target = {.kind = TARGET_COMMAND, .inherit = true},
		.command = command->words.we_wordv,
		.passes = true,
		.regions = request.regions,
		.quiet_command = true,
	};
	request.command = command->words.we_wordv;
	int r = saved_run_new(client, &request, &command->side->runs);
	return r < 0 ? r : runner_new(&command->options, client, notes, &command->runner);
}

int command_side_run(struct command_side *command, bool keep, int *ending_signal) {
	struct run run = {0};
	int r = runner_run(command->runner, &run);
	runner_finish(command->runner, &run);
	if ((*ending_signal = run.ending_signal))
		r = fail(-EINTR, "interrupted, so there is no comparison");
	else if (r == 0 && run.exit_status)
		r = fail(-ECANCELED, "'%s' failed with status %d, so there is no comparison", command->side->text,
		         run.exit_status);
	else if (r == 0 && keep)
		r = saved_run_add(command->side->runs, &run.results, 0);
	results_clear(&run.results);
	return r;
}

void command_side_clear(struct command_side *command) {
	runner_free(command->runner);
	stat_options_clear(&command->options);
	if (command->side)
		wordfree(&command->words);
}
