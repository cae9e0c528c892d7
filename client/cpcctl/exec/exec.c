/* cpcctl exec: runs a program whose perf_event_open calls go to the daemon. */
#include <getopt.h>
#include <linux/perf_event.h>
#include <stdio.h>

#include "client/cpcctl/child.h"
#include "client/cpcctl/connection.h"
#include "client/cpcctl/exec/preloading.h"
#include "client/cpcctl/exec/program.h"
#include "client/cpcctl/message.h"
#include "client/cpcctl/subcommands.h"
#include "client/libcpcd/call.h"
#include "client/preload/link.h"

static const char help[] =
	"Usage: cpcctl exec [--verbose] [--] COMMAND [ARGUMENT]...\n"
	"\n"
	"Run an unmodified program, such as perf stat or one that uses PAPI, with its perf_event_open calls served by the\n"
	"daemon. It takes the grant 'direct'. The program can count what your grants allow, and cannot sample.\n"
	"\n"
	"Options:\n"
	"  -v, --verbose  say why each counter is refused, even if the program goes on without it\n"
	"\n"
	"Examples:\n"
	"  cpcctl exec -- perf stat -r 3 -- ls\n"
	"  cpcctl exec -- papi_command_line PAPI_TOT_INS\n";

/* The very call that the command will make, for a counter that counts nothing. */
static int try_a_counter(struct link *link) {
	Cpcd__Counter counter = CPCD__COUNTER__INIT;
	counter.type = PERF_TYPE_SOFTWARE;
	counter.config = PERF_COUNT_SW_DUMMY;
	counter.exclude_kernel = true;
	Cpcd__Open call = CPCD__OPEN__INIT;
	call.counter = &counter;
	call.thread = (uint32_t)getpid();
	call.cpu = -1;
	uint64_t binding;
	int fd = link_open(link, &call, &binding);
	if (fd >= 0)
		return close(fd);
	if (cpcd_last_error_code() == CPCD__CODE__BAD_CALL)
		return fail(fd, "this cpcd is too old for exec; upgrade it, and restart it");
	return fail(fd, "%s", cpcd_last_error());
}

static int check_daemon(struct link *link) {
	const Cpcd__Description *description;
	int r = checked(link_describe(link, &description));
	if (r < 0)
		return r;
	bool is_msr = !strcmp(description->backend, "msr");
	/* One who may count only whole CPUs has no counter to try. */
	bool has_only_cpus = description_has_grant(description, "cpus") && description_has_grant(description, "direct") &&
	                     !description_has_grant(description, "own-tasks");
	if (!has_only_cpus && (r = try_a_counter(link)) < 0)
		return r;
	if (is_msr)
		complain("warning: cpcd uses the msr back end, so the command gets software events only; 'cpcctl stat' counts "
		         "the others");
	return 0;
}

static int check_service(void) {
	struct link link = {0};
	int r = checked(link_connect(&link, connection_socket()));
	if (r == 0)
		r = check_daemon(&link);
	link_close(&link);
	return r;
}

/* The command may change its directory. */
static void name_socket(void) {
	const char *path = connection_socket() ? connection_socket() : getenv("CPCD_SOCKET");
	if (!path || !*path)
		return;
	char *absolute = *path == '/' ? must(strdup(path)) : realpath(path, NULL);
	setenv("CPCD_SOCKET", absolute ? absolute : path, true);
	free(absolute);
}

static int prepare(void) {
	int r = check_service();
	name_socket();
	return r < 0 ? r : preloading_set_up();
}

static int become(char *const *command) {
	if (prepare() < 0)
		return EXIT_OWN_FAILURE;
	bool exists = program_check(*command);
	execvp(*command, command);
	if (!exists && !strchr(*command, '/'))
		return fail(EXIT_NOT_FOUND, "cannot run '%s': command not found", *command);
	int status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
	return fail(status, "cannot run '%s': %s", *command, strerror(errno));
}

/* A private daemon takes new clients only for as long as we stay. */
static int run_beside_private_daemon(char *const *command) {
	struct cpcd_client *client = NULL;
	struct child child = {0};
	connection_share();
	bool is_held =
		signals_catch(NULL) == 0 && connection_open(&client) == 0 && prepare() == 0 && child_hold(&child, command) == 0;
	if (is_held) {
		program_check(*command);
		child_let_go(&child);
		child_reap(&child, NO_DEADLINE);
	}
	connection_close(client);
	return is_held ? child.exit_status : EXIT_OWN_FAILURE;
}

int exec_main(int argc, char **argv) {
	static const struct option options[] = {
		{"verbose", no_argument, NULL, 'v'},
		{"help", no_argument, NULL, 'h'},
		{0},
	};
	for (int option; (option = getopt_long(argc, argv, "+:vh", options, NULL)) != -1;) {
		if (option == 'v')
			setenv(PRELOAD_VERBOSE_VARIABLE, "1", true);
		else if (option == 'h')
			return fputs(help, stdout), EXIT_SUCCESS;
		else
			return complain_of_option("exec", option, argv), EXIT_OWN_FAILURE;
	}
	char *const *command = argv + optind;
	if (!*command)
		return fail(EXIT_OWN_FAILURE, "exec needs a command, as in 'cpcctl exec -- perf stat -- ls'");
	return connection_is_standalone() ? run_beside_private_daemon(command) : become(command);
}
