#include "pcbe/events/fields.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "pcbe/events/event_list.h"

static const struct pmu_format whole_words[] = {
	{"config", 0, UINT64_MAX},
	{"config1", 1, UINT64_MAX},
	{"config2", 2, UINT64_MAX},
};

/* Intel's tables say cmask for both. Linux's first drivers for the off-module registers kept the off-core name. */
static const struct {
	const char *name, *format;
} other_names[] = {{"cmask", "thresh"}, {"offmodule_rsp", "offcore_rsp"}};

const struct pmu_format *field_find(const struct pmu *pmu, const char *name) {
	const struct pmu_format *field = pmu_find_format(pmu, name);
	for (size_t i = 0; !field && i < ARRAY_SIZE(whole_words); i++)
		if (!strcasecmp(name, whole_words[i].name))
			field = &whole_words[i];
	for (size_t i = 0; !field && i < ARRAY_SIZE(other_names); i++)
		if (!strcasecmp(name, other_names[i].name))
			field = pmu_find_format(pmu, other_names[i].format);
	return field;
}

uint64_t field_get(const struct encoding *encoding, const struct pmu_format *field) {
	uint64_t value = 0;
	unsigned place = 0;
	FOR_EACH_BIT (bit, field->mask)
		value |= (encoding->config[field->word] >> bit & 1) << place++;
	return value;
}

static int refuse_name(const struct pmu *pmu, const char *name, struct refusal *refusal) {
	char names[300] = "";
	for (size_t i = 0, length = 0; i < pmu->n_formats && length < sizeof(names); i++)
		length += (size_t)snprintf(names + length, sizeof(names) - length, "%s%s", i ? ", " : "", pmu->formats[i].name);
	return refuse(refusal, INVALID_ATTRIBUTE, "the %s PMU has no attribute '%.64s'; it takes %s%s", pmu->name, name,
	              pmu->n_formats ? names : "none", pmu->model ? ", picnum" : "");
}

int field_set(struct encoding *encoding, const char *name, uint64_t value, struct refusal *refusal) {
	const struct pmu_format *field = field_find(encoding->pmu, name);
	if (!field)
		return refuse_name(encoding->pmu, name, refusal);
	uint64_t largest = low_bits(count_bits(field->mask));
	if (value > largest)
		return refuse(refusal, ATTRIBUTE_OUT_OF_RANGE,
		              "%s=%#" PRIx64 " is wider than its field on the %s PMU; the most that fits is %#" PRIx64,
		              field->name, value, encoding->pmu->name, largest);
	uint64_t *word = &encoding->config[field->word];
	*word &= ~field->mask;
	FOR_EACH_BIT (bit, field->mask) {
		*word |= (value & 1) << bit;
		value >>= 1;
	}
	return 0;
}

int fields_set_terms(struct encoding *encoding, const char *terms, struct refusal *refusal) {
	char term[128];
	while (next_word(&terms, ", ", term, sizeof(term))) {
		char *number = strchr(term, '=');
		uint64_t value = 1;
		if (number)
			*number++ = '\0';
		/* The kernel leaves such a field for the user to fill in. */
		if (number && !strcmp(number, "?"))
			continue;
		if (number && parse_u64(number, &value) < 0)
			return refuse(refusal, INVALID_EVENT, "its definition has %s=%s, which is not a number; use a raw code",
			              term, number);
		int r = field_set(encoding, term, value, refusal);
		if (r < 0)
			return r;
	}
	return 0;
}

int fields_check(const struct encoding *encoding, struct refusal *refusal) {
	const struct pmu *pmu = encoding->pmu;
	for (unsigned word = 0; word < ARRAY_SIZE(whole_words); word++) {
		uint64_t stray = encoding->config[word] & ~pmu_format_bits(pmu, word);
		if (stray)
			return refuse(refusal, ATTRIBUTE_OUT_OF_RANGE,
			              "bits %#" PRIx64 " of %s=%#" PRIx64 " lie in no field of the %s PMU; leave them out, and "
			              "choose the mode with :u or :k, and the host or its guests with :H or :G",
			              stray, whole_words[word].name, encoding->config[word], pmu->name);
	}
	return 0;
}
