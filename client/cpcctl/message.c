#include "client/cpcctl/message.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void complain(const char *format, ...) {
	char text[2048];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	make_printable(text);
	fprintf(stderr, "cpcctl: %s\n", text);
}

int checked(int result) {
	if (result < 0)
		complain("%s", cpcd_last_error());
	return result;
}

int count_requests(const char *spec, size_t *count) {
	struct cpcd_set *set = NULL;
	int r = spec ? checked(cpcd_set_new(spec, &set)) : 0;
	*count = set ? cpcd_set_size(set) : 0;
	cpcd_set_free(set);
	return r;
}

struct cpcd_buf *new_buf(const struct cpcd_set *set) {
	struct cpcd_buf *buf = NULL;
	cpcd_buf_new(set, &buf);
	return must(buf);
}

void complain_of_option(const char *subcommand, int result, char *const *argv) {
	const char *word = argv[optind - 1];
	char letter[] = {'-', (char)optopt, '\0'};
	bool is_long = !optopt || optopt > 0xff || (result == ':' && strncmp(word, "--", 2) == 0);
	complain("%s %s; see 'cpcctl %s%s--help'", is_long ? word : letter,
	         result == ':' ? "needs a value" : "is not an option", subcommand ? subcommand : "", subcommand ? " " : "");
}

int parse_argument(const char *option, const char *text, uint64_t least, uint64_t most, uint64_t *out) {
	if (parse_u64(text, out) < 0 || *out < least || *out > most)
		return fail(-EINVAL, "%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", option, least, most,
		            text);
	return 0;
}

int parse_count(const char *option, const char *text, unsigned least, unsigned most, unsigned *out) {
	uint64_t number = 0;
	int r = parse_argument(option, text, least, most, &number);
	*out = (unsigned)number;
	return r;
}

int parse_milliseconds(const char *option, const char *text, uint64_t *ns) {
	int r = parse_argument(option, text, 1, UINT32_MAX, ns);
	*ns *= NS_PER_MS;
	return r;
}

int no_more_arguments(int argc, char *const *argv) {
	if (optind < argc)
		return fail(-EINVAL, "%s takes no argument such as '%s'; see 'cpcctl %s --help'", argv[0], argv[optind],
		            argv[0]);
	return 0;
}
