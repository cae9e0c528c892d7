#include "pcbe/events/units.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "pcbe/events/event_list.h"

#define DIGITS "0123456789"

static const struct {
	const char *pattern;
	enum pmu_kind kind;
} known[] = {
	{"cpu", PMU_CORE},         {"cpu_core", PMU_CORE},     {"cpu_atom", PMU_CORE},   {"cpu_lowpower", PMU_CORE},
	{"armv[789]_*", PMU_CORE}, {"apple_*_pmu", PMU_CORE},  {"msr", PMU_THREAD},      {"amd_l[23]", PMU_L3},
	{"amd_df", PMU_FABRIC},    {"amd_nb", PMU_FABRIC},     {"amd_umc*", PMU_UNCORE}, {"uncore_*", PMU_UNCORE},
	{"cstate_*", PMU_UNCORE},  {"arm_dsu*", PMU_UNCORE},   {"arm_cmn*", PMU_UNCORE}, {"nest_*_imc", PMU_UNCORE},
	{"power", PMU_ENERGY},     {"power_core", PMU_ENERGY},
};

static const char *const never_opened[] = {
	"[ku]probe", "breakpoint", "*trace*",   "intel_pt", "intel_bts",    "ibs_*",
	"arm_spe*",  "cs_etm",     "hisi_ptt*", "cpum_sf",  "cpum_cf_diag", "vpa_dtl",
};

bool unit_is_never_opened(const char *name) {
	for (size_t i = 0; i < ARRAY_SIZE(never_opened); i++)
		if (fnmatch(never_opened[i], name, FNM_CASEFOLD) == 0)
			return true;
	return false;
}

bool unit_kind(const char *name, enum pmu_kind *kind) {
	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if (fnmatch(known[i].pattern, name, FNM_CASEFOLD) == 0) {
			*kind = known[i].kind;
			return true;
		}
	return false;
}

static bool consists_of(const char *text, const char *characters) {
	return !text[strspn(text, characters)];
}

size_t unit_family_length(const char *name) {
	const char *suffix = strrchr(name, '_');
	enum pmu_kind kind;
	/* Many drivers number their boxes by address, but armv8_cortex_a57 is no box. */
	bool numbered =
		suffix && strpbrk(suffix, DIGITS) &&
		(consists_of(suffix + 1, DIGITS) || (consists_of(suffix + 1, DIGITS "abcdef") && !unit_kind(name, &kind)));
	return numbered ? (size_t)(suffix - name) : strlen(name);
}

bool units_are_one_family(const char *a, const char *b) {
	size_t length = unit_family_length(a);
	return length == unit_family_length(b) && !strncmp(a, b, length);
}

static bool is_name_or_family(const char *unit, const char *name) {
	size_t length = strlen(unit);
	return !strncasecmp(unit, name, length) && (!name[length] || length == unit_family_length(name));
}

static bool is_short_name(const char *unit, const char *name, const char *prefix) {
	return !strncmp(name, prefix, strlen(prefix)) && is_name_or_family(unit, name + strlen(prefix));
}

/* HiSilicon's tables write "hisi_sccl,l3c" for hisi_sccl1_l3c0 and all its like. */
static bool has_numbered_parts(const char *unit, const char *name) {
	for (;; unit++, name++) {
		size_t length = strcspn(unit, ",");
		if (strncmp(unit, name, length) != 0 || !isdigit((unsigned char)name[length]))
			return false;
		unit += length;
		name += length + strspn(name + length, DIGITS);
		if (!*unit || *name != '_')
			return !*unit && (!*name || *name == '_');
	}
}

bool unit_has_pmu(const char *unit, const struct pmu *pmu) {
	if (pmu->kind == PMU_OTHER && strchr(unit, ','))
		return has_numbered_parts(unit, pmu->name);
	if (pmu->kind == PMU_CORE) {
		/* A hybrid model that has only performance cores calls their PMU "cpu". */
		if (!strcasecmp(unit, CORE_UNIT) || (!strcasecmp(unit, "cpu_core") && !strcmp(pmu->name, CORE_UNIT)))
			return true;
	} else if (is_short_name(unit, pmu->name, "uncore_") || is_short_name(unit, pmu->name, "amd_")) {
		return true;
	}
	return is_name_or_family(unit, pmu->name);
}

size_t count_core_pmus(const struct pmu_list *pmus) {
	size_t n = 0;
	for (size_t i = 0; i < pmus->n_pmus; i++)
		n += pmus->pmus[i]->kind == PMU_CORE;
	return n;
}
