#include "client/cpcctl/output/text.h"

#include <inttypes.h>
#include <langinfo.h>
#include <locale.h>
#include <string.h>
#include <sys/ioctl.h>
#include <wchar.h>

#include "proto/util/must.h"

struct number_text grouped(long double value, int decimals) {
	struct number_text out = {""};
	char digits[40];
	if (snprintf(digits, sizeof(digits), "%.*Lf", decimals, value) >= (int)sizeof(digits)) {
		snprintf(out.text, sizeof(out.text), "%.6Lg", value);
		return out;
	}
	size_t sign = digits[0] == '-', whole = strcspn(digits, "."), length = 0;
	for (size_t i = 0; digits[i]; i++) {
		if (i > sign && i < whole && (whole - i) % 3 == 0)
			out.text[length++] = ',';
		out.text[length++] = digits[i];
	}
	return out;
}

struct number_text plain(long double value) {
	struct number_text out;
	size_t length = (size_t)snprintf(out.text, sizeof(out.text), "%.3Lf", value);
	length = min_u64(length, sizeof(out.text) - 1);
	while (out.text[length - 1] == '0')
		length--;
	out.text[out.text[length - 1] == '.' ? length - 1 : length] = '\0';
	return out;
}

struct number_text seconds_text(uint64_t ns) {
	struct number_text out;
	snprintf(out.text, sizeof(out.text), "%" PRIu64 ".%09" PRIu64, ns / NS_PER_S, ns % NS_PER_S);
	return out;
}

struct number_text abbreviated(double value) {
	const char *prefix = " kMGTPE";
	for (; value >= 999.5 && prefix[1]; prefix++)
		value /= 1000;
	int decimals = value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
	if (*prefix == ' ')
		decimals = value > 0 && value < 9.95;
	struct number_text out;
	snprintf(out.text, sizeof(out.text), "%.*f%.*s", decimals, value, *prefix != ' ', prefix);
	return out;
}

struct number_text percentage(double share, int decimals) {
	double percent = 100 * share, step = 1;
	for (int i = 0; i < decimals; i++)
		step /= 10;
	if (share > 0 && share < 1)
		percent = percent < step ? step : percent > 100 - step ? 100 - step : percent;
	return grouped(percent, decimals);
}

static bool locale_is_utf8(void) {
	static bool is_known, is_utf8;
	if (is_known)
		return is_utf8;
	locale_t users = newlocale(LC_CTYPE_MASK, "", NULL);
	is_utf8 = users && strcmp(nl_langinfo_l(CODESET, users), "UTF-8") == 0;
	is_known = true;
	if (users)
		freelocale(users);
	return is_utf8;
}

const char *plus_or_minus(void) {
	return locale_is_utf8() ? "\u00b1" : "+-";
}

void put_bar(FILE *file, double share, int width) {
	for (int i = 0; i < width; i++)
		fputs(!(share * width >= i + 0.5) ? " " : locale_is_utf8() ? "\u2588" : "#", file);
}

static char *printable_copy(const char *text) {
	char *copy = must(strdup(text));
	make_printable(copy);
	return copy;
}

/* The columns of the first character of a printable text. A character that we cannot measure is taken for wide. */
static int character_width(const char *text, size_t *length) {
	static locale_t utf8;
	*length = max_u64(utf8_length(text, strnlen(text, 4)), 1);
	if (*length == 1)
		return 1;
	if (!utf8 && !(utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL)))
		return 2;
	locale_t previous = uselocale(utf8);
	wchar_t character;
	int width = mbtowc(&character, text, *length) > 0 ? wcwidth(character) : -1;
	uselocale(previous);
	return width < 0 ? 2 : width;
}

int text_width(const char *text) {
	char *copy = printable_copy(text);
	int width = 0;
	for (size_t at = 0, length; copy[at]; at += length)
		width += character_width(copy + at, &length);
	free(copy);
	return width;
}

void put_text(FILE *file, const char *text) {
	char *copy = printable_copy(text);
	fputs(copy, file);
	free(copy);
}

void put_fitted(FILE *file, const char *text, int width, bool keep_end) {
	if (width <= 0)
		return;
	char *copy = printable_copy(text);
	int used = text_width(copy);
	size_t at = 0, length;
	if (used <= width) {
		fputs(copy, file);
	} else if (keep_end) {
		for (used++; used > width; at += length)
			used -= character_width(copy + at, &length);
		fprintf(file, "+%s", copy + at);
	} else {
		for (used = 1; used + character_width(copy + at, &length) <= width; at += length)
			used += character_width(copy + at, &length);
		fprintf(file, "%.*s+", (int)at, copy);
	}
	fprintf(file, "%*s", width - used, "");
	free(copy);
}

void put_wrapped(FILE *file, const char *text, int column, int indent, int width) {
	char *copy = must(strdup(text)), *rest;
	bool first = true;
	for (char *word = strtok_r(copy, " \t\r\n", &rest); word; word = strtok_r(NULL, " \t\r\n", &rest), first = false) {
		int length = text_width(word);
		if (!first && column + 1 + length > width) {
			fprintf(file, "\n%*s", indent, "");
			column = indent;
		} else if (!first) {
			fputc(' ', file);
			column++;
		}
		put_text(file, word);
		column += length;
	}
	fputc('\n', file);
	free(copy);
}

void put_field(FILE *file, const char *text, const char *separator) {
	char *copy = printable_copy(text);
	char first = copy[strspn(copy, " ")];
	bool quoted = strpbrk(copy, separator) || strchr(copy, '"');
	fputs(quoted ? "\"" : "", file);
	fputs(first && strchr("=+-@", first) ? "'" : "", file);
	for (const char *at = copy; *at; at++) {
		if (*at == '"')
			fputc('"', file);
		fputc(*at, file);
	}
	fputs(quoted ? "\"" : "", file);
	free(copy);
}

void append_shell_word(char **line, const char *word) {
	static const char harmless[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%";
	const char *quote = *word && !word[strspn(word, harmless)] ? "" : "'";
	append_text(line, " ", "%s", quote);
	for (size_t length; *word; word += length + (word[length] != '\0')) {
		length = strcspn(word, "'");
		append_text(line, "", "%.*s%s", (int)length, word, word[length] ? "'\\''" : "");
	}
	append_text(line, "", "%s", quote);
}

void put_json(FILE *file, const char *text) {
	fputc('"', file);
	for (size_t left = strlen(text), length; left; text += length, left -= length) {
		length = utf8_length(text, left);
		if (!length) {
			fputs("\\ufffd", file);
			length = 1;
		} else if (is_control_character(text, length)) {
			fprintf(file, "\\u%04x", (unsigned char)text[length - 1]);
		} else {
			fprintf(file, "%s%.*s", *text == '"' || *text == '\\' ? "\\" : "", (int)length, text);
		}
	}
	fputc('"', file);
}

void put_json_member(FILE *file, const char *key, const char *text) {
	fprintf(file, ",\"%s\":", key);
	if (text && *text)
		put_json(file, text);
	else
		fputs("null", file);
}

void put_json_array(FILE *file, const char *key, char *const *texts, size_t n_texts) {
	fprintf(file, ",\"%s\":[", key);
	for (size_t i = 0; i < n_texts; i++) {
		fputs(i ? "," : "", file);
		put_json(file, texts[i]);
	}
	fputc(']', file);
}

void put_json_bits(FILE *file, const char *key, uint64_t mask) {
	fprintf(file, ",\"%s\":[", key);
	FOR_EACH_BIT (bit, mask)
		fprintf(file, mask & low_bits(bit) ? ",%u" : "%u", bit);
	fputc(']', file);
}

int prose_width(FILE *file) {
	struct winsize size;
	if (ioctl(fileno(file), TIOCGWINSZ, &size) < 0 || !size.ws_col)
		return 100;
	return (int)min_u64(max_u64(size.ws_col, 40), 140) - 1;
}
