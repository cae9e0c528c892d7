#include "pcbe/events/processor.h"

#include <errno.h>
#include <inttypes.h>
#include <regex.h>
#include <stdio.h>
#include <string.h>

static enum lineage intel_lineage(unsigned family, unsigned model) {
	if (family == 5)
		return model == 4 || model == 8 ? LINEAGE_P5_MMX : LINEAGE_P5;
	if (family == 6 && model <= 0xd)
		return model < 3 ? LINEAGE_P6 : LINEAGE_P6_MMX;
	return family == 6 || family > 15 ? LINEAGE_INTEL : LINEAGE_UNKNOWN;
}

static enum lineage amd_lineage(unsigned family, unsigned model) {
	switch (family) {
	case 0x0f:
		return model < 0x10 || model > 0x6f ? LINEAGE_K8 : model < 0x20 ? LINEAGE_K8_D : LINEAGE_K8_E;
	case 0x10:
		return LINEAGE_10H;
	case 0x17:
		return model < 0x30 ? LINEAGE_ZEN1 : LINEAGE_ZEN2_3;
	case 0x18:
		return LINEAGE_ZEN1;
	case 0x19:
		return model < 0x10 || (model >= 0x20 && model < 0x60) ? LINEAGE_ZEN2_3 : LINEAGE_ZEN4;
	default:
		return family < 0x17 ? LINEAGE_BEFORE_ZEN : LINEAGE_ZEN5;
	}
}

/* Takes a hyphen and a number of at most three digits. */
static bool take_number(const char **at, int base, unsigned *value) {
	if (**at != '-')
		return false;
	size_t length = strspn(*at + 1, base == 16 ? "0123456789abcdefABCDEF" : "0123456789");
	*value = (unsigned)strtoul(*at + 1, NULL, base);
	*at += length + 1;
	return length >= 1 && length <= 3;
}

static bool parse_x86(const char *id, struct processor *out) {
	static const char *const vendors[] = {"GenuineIntel", "AuthenticAMD", "HygonGenuine"};
	size_t length = strcspn(id, "-");
	const char *at = id + length;
	unsigned family, model, stepping = 0;
	if (!length || length >= sizeof(out->vendor) || !take_number(&at, 10, &family) || !take_number(&at, 16, &model))
		return false;
	bool has_stepping = *at;
	if (has_stepping && (!take_number(&at, 16, &stepping) || *at))
		return false;
	out->family = family;
	out->model = model;
	out->stepping = has_stepping ? (int)stepping : -1;
	memcpy(out->vendor, id, length);
	for (size_t i = 0; i < ARRAY_SIZE(vendors); i++)
		if (!strcasecmp(out->vendor, vendors[i])) {
			memcpy(out->vendor, vendors[i], length);
			out->lineage = i ? amd_lineage(family, model) : intel_lineage(family, model);
		}
	snprintf(out->id, sizeof(out->id), has_stepping ? "%s-%u-%X-%X" : "%s-%u-%X", out->vendor, family, model, stepping);
	return true;
}

bool processor_parse(const char *id, struct processor *out) {
	*out = (struct processor){.lineage = LINEAGE_UNKNOWN, .stepping = -1};
	snprintf(out->id, sizeof(out->id), "%s", id);
	uint64_t number;
	if (strncasecmp(id, "0x", 2) != 0 || parse_u64(id, &number) < 0)
		return parse_x86(id, out);
	/* A PVR starts with 00, where a MIDR has its implementer. */
	bool arm = strlen(id) > 10 || number >> 24;
	out->lineage = arm ? LINEAGE_ARM : LINEAGE_POWER;
	snprintf(out->id, sizeof(out->id), "0x%0*" PRIx64, arm ? 16 : 8, number);
	return true;
}

static size_t count_marks(const char *text, const char *marks) {
	size_t n = 0;
	for (; (text = strpbrk(text, marks)); text++)
		n++;
	return n;
}

/* regcomp() needs memory that is exponential in nested repetitions. Real rows have one or two. */
static bool is_modest(const char *pattern) {
	for (const char *brace = pattern; (brace = strchr(brace, '{')); brace++)
		if (strspn(brace + 1, "0123456789") != 1 || brace[2] != '}')
			return false;
	return count_marks(pattern, "+*?{") <= 4 && count_marks(pattern, "{") <= 2 && count_marks(pattern, "(") <= 4 &&
	       !count_marks(pattern, "\\^$");
}

int processor_matches(const struct processor *processor, const char *pattern) {
	/* Compiling is slow, and the plain start of a pattern rules most out. */
	size_t plain = strcspn(pattern, "([.\\|?*+{^");
	if (strchr("([", pattern[plain]) && strncmp(processor->id, pattern, plain) != 0)
		return false;
	char anchored[256];
	regex_t compiled;
	if (!is_modest(pattern) || snprintf(anchored, sizeof(anchored), "^(%s)(-|$)", pattern) >= (int)sizeof(anchored) ||
	    regcomp(&compiled, anchored, REG_EXTENDED | REG_NOSUB) != 0)
		return -EINVAL;
	bool matches = regexec(&compiled, processor->id, 0, NULL, 0) == 0;
	/* FreeBSD's map files pad the model to two digits. Specific rows come first in both kinds, so trying both
	 * spellings on each row finds the right one. */
	if (!matches && processor->vendor[0] && processor->model < 0x10) {
		char padded[sizeof(processor->id)];
		snprintf(padded, sizeof(padded), processor->stepping < 0 ? "%s-%u-%02X" : "%s-%u-%02X-%X", processor->vendor,
		         processor->family, processor->model, (unsigned)processor->stepping);
		matches = regexec(&compiled, padded, 0, NULL, 0) == 0;
	}
	regfree(&compiled);
	return matches;
}

bool processor_counts_northbridge(const struct processor *processor, uint64_t config) {
	return processor->lineage & ANY_AMD && processor->family >= 0x0f && processor->family < 0x15 &&
	       (config & 0xe0) == 0xe0;
}
