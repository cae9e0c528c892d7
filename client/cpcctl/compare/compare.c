#include "client/cpcctl/message.h"
#include "client/cpcctl/subcommands.h"

int compare_main(int argc, char **argv) {
	(void)argc;
	return fail(EXIT_OWN_FAILURE, "this build has no '%s'", argv[0]);
}
