/* What cpcctl says on standard error. A function of cpcctl that fails has said why, unless it takes a refusal. */
#pragma once

#include "client/libcpcd/cpcd.h"
#include "proto/refusal.h"
#include "proto/util/must.h"

/* The other exit statuses of a subcommand that runs a command, as env(1) has them. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

/* One line, after the program's name. The arguments may hold anybody's text. */
void complain(const char *format, ...) PRINTF_LIKE(1);

/* Complains, and gives `error`: return fail(-EINVAL, "..."); */
#define fail(error, ...) (complain(__VA_ARGS__), (error))

/* Passes on the result of a libcpcd call, and complains if it is a failure. */
int checked(int result);

/* Of a spec, which may be NULL. */
int count_requests(const char *spec, size_t *count);

/* Ends the program if there is no memory for it. */
struct cpcd_buf *new_buf(const struct cpcd_set *set);

/* For getopt_long()'s results '?' and ':'. `subcommand` is NULL for cpcctl's own options. */
void complain_of_option(const char *subcommand, int result, char *const *argv);

/* Parses an option's argument, a whole number from `least` to `most`. */
int parse_argument(const char *option, const char *text, uint64_t least, uint64_t most, uint64_t *out);
int parse_count(const char *option, const char *text, unsigned least, unsigned most, unsigned *out);
int parse_milliseconds(const char *option, const char *text, uint64_t *ns);

/* Fails if getopt_long() has left any arguments. */
int no_more_arguments(int argc, char *const *argv);
