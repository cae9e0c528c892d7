#include "proto/util/support.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

int parse_u64(const char *text, uint64_t *out) {
	bool hex = text[0] == '0' && (text[1] == 'x' || text[1] == 'X');
	const char *digits = hex ? text + 2 : text;
	if (!*digits || digits[strspn(digits, hex ? "0123456789abcdefABCDEF" : "0123456789")])
		return -EINVAL;
	errno = 0;
	uint64_t value = strtoull(digits, NULL, hex ? 16 : 10);
	if (errno)
		return -ERANGE;
	*out = value;
	return 0;
}

double square_root(double square) {
	if (square <= 0)
		return 0;
	double root = square + 1, next;
	while ((next = (root + square / root) / 2) < root)
		root = next;
	return root;
}

int read_text_at(int dir_fd, const char *path, char *text, size_t size) {
	text[0] = '\0';
	int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	size_t length = 0;
	ssize_t n = 0;
	while (length < size && (n = read(fd, text + length, size - length)) > 0)
		length += (size_t)n;
	int r = n < 0 ? -errno : length == size ? -EFBIG : 0;
	close(fd);
	if (r < 0)
		length = 0;
	while (length && isspace((unsigned char)text[length - 1]))
		length--;
	text[length] = '\0';
	return r;
}

int array_reserve(void *array_pointer, size_t *capacity, size_t needed, size_t element_size) {
	if (needed <= *capacity)
		return 0;
	size_t grown = needed > *capacity * 2 ? needed : *capacity * 2;
	void *array;
	memcpy(&array, array_pointer, sizeof(array));
	array = reallocarray(array, grown, element_size);
	if (!array)
		return -ENOMEM;
	memcpy(array_pointer, &array, sizeof(array));
	*capacity = grown;
	return 0;
}

/* The capacity is the next power of two, so that nobody has to keep it. */
void *array_append(void *array_pointer, size_t *count, size_t element_size) {
	size_t capacity = *count;
	if (count_bits(*count) <= 1 && array_reserve(array_pointer, &capacity, *count + 1, element_size) < 0)
		return NULL;
	char *array;
	memcpy(&array, array_pointer, sizeof(array));
	return memset(array + (*count)++ * element_size, 0, element_size);
}

size_t utf8_length(const char *text, size_t size) {
	static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
	const unsigned char *bytes = (const unsigned char *)text;
	if (!size)
		return 0;
	if (bytes[0] < 0x80)
		return 1;
	size_t length = bytes[0] >= 0xf8 ? 0 : bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : bytes[0] >= 0xc0 ? 2 : 0;
	if (!length || length > size)
		return 0;
	uint32_t code = bytes[0] & (0x7fU >> length);
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3fU);
	}
	bool surrogate = code >= 0xd800 && code <= 0xdfff;
	return code < smallest[length] || code > 0x10ffff || surrogate ? 0 : length;
}

void make_printable(char *text) {
	for (size_t left = strlen(text), length; left; text += length, left -= length) {
		length = utf8_length(text, left);
		if (!length || is_control_character(text, length)) {
			text[0] = '?';
			length = 1;
		}
	}
}

/* The variable alone is not enough: it is inherited by programs whose output goes elsewhere. */
bool writes_to_journal(void) {
	const char *journal = getenv("JOURNAL_STREAM");
	struct stat stream;
	char identity[48];
	if (!journal || fstat(STDERR_FILENO, &stream) < 0)
		return false;
	snprintf(identity, sizeof(identity), "%ju:%ju", (uintmax_t)stream.st_dev, (uintmax_t)stream.st_ino);
	return !strcmp(journal, identity);
}
