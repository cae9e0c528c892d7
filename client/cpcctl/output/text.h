/* Numbers and anybody's text, written so that text stays text. Only a sign and a bar depend on the locale. */
#pragma once

#include <stdio.h>

#include "proto/util/support.h"

/* Returned by value, so that several can be arguments of one printf(). */
struct number_text {
	char text[64];
};

/* 1,234,567.89 */
struct number_text grouped(long double value, int decimals);

/* 1234567, or 1234567.333 if it has a fraction: for programs. */
struct number_text plain(long double value);

/* 1.500000000, in seconds. */
struct number_text seconds_text(uint64_t ns);

/* 999, 1.23k, 45.6M: at most five characters. */
struct number_text abbreviated(double value);

/* A share of 1 as a percentage, which reads 100 or 0 only if it is all or nothing. */
struct number_text percentage(double share, int decimals);

/* The sign itself where the locale is one of UTF-8, and else "+-". */
const char *plus_or_minus(void);

/* A bar for a share of 1, filled with blanks to `width` columns. It too is of ASCII outside a locale of UTF-8. */
void put_bar(FILE *file, double share, int width);

/* The terminal columns that put_text() fills. */
int text_width(const char *text);
void put_text(FILE *file, const char *text);

/* Fills `width` columns exactly. What is too long loses its end, or with `keep_end` its start, to a '+'. */
void put_fitted(FILE *file, const char *text, int width, bool keep_end);

/* Goes on from `column`, breaks at blanks before `width`, indents further lines by `indent`, and ends the line. */
void put_wrapped(FILE *file, const char *text, int column, int indent, int width);

/* One field of a line, in quotes where it needs them, and behind a ' where a spreadsheet would see a formula. */
void put_field(FILE *file, const char *text, const char *separator);

/* Adds a word to a malloc'ed or NULL command line, in quotes where a shell needs them. */
void append_shell_word(char **line, const char *word);

/* A JSON string. Bytes that are not UTF-8 become U+FFFD. */
void put_json(FILE *file, const char *text);

/* The same after a comma and a key; the text is null if it is empty. */
void put_json_member(FILE *file, const char *key, const char *text);
void put_json_array(FILE *file, const char *key, char *const *texts, size_t n_texts);
void put_json_bits(FILE *file, const char *key, uint64_t mask); /* as an array of their numbers */

/* The width to wrap prose at: the terminal's, within reason. */
int prose_width(FILE *file);
