#include "client/cpcctl/output/notes.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>

#include "client/cpcctl/message.h"
#include "client/cpcctl/output/text.h"

void notes_take(struct notes *notes, char *text) {
	for (size_t i = 0; text && i < notes->n_texts; i++)
		if (strcmp(notes->texts[i], text) == 0) {
			free(text);
			return;
		}
	if (text)
		*APPEND(notes->texts, notes->n_texts) = text;
}

void notes_add(struct notes *notes, const char *format, ...) {
	char *text;
	va_list arguments;
	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	notes_take(notes, must(length < 0 ? NULL : text));
}

void notes_add_omissions(struct notes *notes, const struct omissions *omissions) {
	for (size_t i = 0; i < omissions->n_causes; i++)
		notes_take(notes, omissions_note(omissions, i));
}

static void print_sentence(FILE *table, const char *text) {
	char *sentence = NULL;
	append_text(&sentence, "", "%c%s.", toupper((unsigned char)text[0]), text + 1);
	fputc(' ', table);
	put_wrapped(table, sentence, 1, 1, prose_width(table));
	free(sentence);
}

void notes_print(struct notes *notes, FILE *table) {
	for (size_t i = notes->n_printed; i < notes->n_texts; i++) {
		if (table)
			print_sentence(table, notes->texts[i]);
		else
			complain("%s", notes->texts[i]);
	}
	if (table && notes->n_printed < notes->n_texts)
		fputc('\n', table);
	notes->n_printed = notes->n_texts;
}

void notes_clear(struct notes *notes) {
	for (size_t i = 0; i < notes->n_texts; i++)
		free(notes->texts[i]);
	free(notes->texts);
	*notes = (struct notes){0};
}
