#include "proto/util/config_file.h"

#include <ini.h>
#include <string.h>

#define BLANKS " \t"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/*
 * inih would split a long line and parse the tail as a new one, take an indented key for a continuation, cut a long
 * section name short, and pass over an empty section. So it is handed one whole, trimmed `key = value` line at a time.
 */
struct reader {
	FILE *file;
	char *text;
	size_t capacity;
	char *section;
	struct config_line line;
	config_line_fn *take;
	void *context;
	struct refusal *refusal;
	int result;
};

/* Gives whether there was a line. It may end in LF, CRLF or CR. */
static bool read_line(struct reader *reader) {
	size_t length = 0;
	int c;
	reader->line.number++;
	do {
		if (array_reserve(&reader->text, &reader->capacity, length + 1, 1) < 0)
			reader->result = refuse_no_memory(reader->refusal);
		else if (!(c = getc(reader->file)))
			reader->result = refuse(reader->refusal, BAD_SPEC, "the file has a NUL byte; save it as UTF-8, not UTF-16");
		if (reader->result < 0)
			return false;
		reader->text[length++] = (char)c;
	} while (c != EOF && c != '\n' && c != '\r');
	reader->text[--length] = '\0';
	int next = c == '\r' ? getc(reader->file) : '\n';
	if (next != '\n')
		ungetc(next, reader->file);
	if (ferror(reader->file))
		reader->result = refuse(reader->refusal, BAD_SPEC, "cannot read the file: %s", strerror(errno));
	return reader->result == 0 && (length || c != EOF);
}

static char *trim(char *text) {
	text += strspn(text, BLANKS);
	for (size_t length = strlen(text); length && strchr(BLANKS, text[length - 1]);)
		text[--length] = '\0';
	return text;
}

static char *strip(char *text) {
	if (!strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		text += strlen(BYTE_ORDER_MARK);
	for (char *c = text; *c; c++) {
		if ((*c == '#' || *c == ';') && (c == text || strchr(BLANKS "]", c[-1]))) {
			*c = '\0';
			break;
		}
	}
	return trim(text);
}

static int take_section(struct reader *reader, char *text) {
	char *end = strchr(text, ']');
	if (!end || end[1])
		return refuse(reader->refusal, BAD_SPEC, "a section's line must be '[name]', with nothing after it");
	*end = '\0';
	free(reader->section);
	if (!(reader->section = strdup(trim(text + 1))))
		return refuse_no_memory(reader->refusal);
	reader->line.section = reader->section;
	reader->line.key = reader->line.value = NULL;
	return reader->take(reader->context, &reader->line, reader->refusal);
}

static char *next_setting(char *out, int size, void *stream) {
	struct reader *reader = stream;
	while (reader->result == 0 && read_line(reader)) {
		char *text = strip(reader->text);
		size_t length = strlen(text);
		if (text[0] == '[')
			reader->result = take_section(reader, text);
		else if (length && !strchr(text, '='))
			reader->result =
				refuse(reader->refusal, BAD_SPEC,
			           "'%.60s' is neither 'key = value' nor '[section]'; a comment starts with # or ;", text);
		else if (length + 3 > (size_t)size)
			reader->result =
				refuse(reader->refusal, BAD_SPEC, "the setting is over %d bytes long; shorten it", size - 3);
		else if (length)
			return memcpy(out, text, length + 1);
	}
	return NULL;
}

static int take_setting(void *user, const char *section UNUSED, const char *key, const char *value) {
	struct reader *reader = user;
	reader->line.key = key;
	reader->line.value = value;
	reader->result = reader->take(reader->context, &reader->line, reader->refusal);
	return reader->result == 0;
}

int config_file_read(FILE *file, const char *path, config_line_fn *take, void *context, struct refusal *refusal) {
#ifdef INIH_HAS_SETTINGS
	ini_max_line = 16384;
#endif
	struct reader reader = {
		.file = file,
		.line = {.path = path, .section = ""},
		.take = take,
		.context = context,
		.refusal = refusal,
	};
	if (ini_parse_stream(next_setting, &reader, take_setting, &reader) && reader.result == 0)
		reader.result = refuse(refusal, BAD_SPEC, "the file is not in INI form");
	free(reader.text);
	free(reader.section);
	if (reader.result < 0)
		refusal_fill(refusal, refusal->code, "%.200s:%d: %s", path, reader.line.number, refusal->text);
	return reader.result;
}
