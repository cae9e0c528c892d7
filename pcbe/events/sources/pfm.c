/*
 * Names from libpfm4. The library is large, so it is loaded only to copy one processor's events, and then unloaded.
 * No text of a client's ever reaches it: a name that it is to put together is spelled from its own strings.
 */
#include "pcbe/events/sources/pfm.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <perfmon/pfmlib.h>
#include <stdio.h>
#include <string.h>

#include "pcbe/models/layout.h"

#define AMD_GUEST_AND_HOST (BIT(40) | BIT(41))
#define ARM_EVENT_BITS 0xffff
#define ANY_UMASK (-1)
#define NAME_SPELLED_SIZE 512

struct library {
	void *handle;
	__typeof__(pfm_initialize) *initialize;
	__typeof__(pfm_terminate) *terminate;
	__typeof__(pfm_get_pmu_info) *pmu_info;
	__typeof__(pfm_get_event_next) *next_event;
	__typeof__(pfm_get_event_info) *event_info;
	__typeof__(pfm_get_event_attr_info) *attribute_info;
	__typeof__(pfm_get_os_event_encoding) *encode;
};

struct importer {
	struct library library;
	struct event_list *list;
	const struct processor *processor;
	const char *pmu;               /* libpfm4's name for it */
	const char *unit;              /* ours */
	const struct pfm_name *wanted; /* NULL for all */
	bool has_found_pmu;
};

/* libpfm4 detects only the processor that it runs on. Every row that matches holds. */
static const struct {
	const char *pattern, *pmu, *unit;
} known_pmus[] = {
	{"GenuineIntel-6-(F|16|17|1D)", "core", CORE_UNIT},
	{"GenuineIntel-6-(1C|26|27|35|36)", "atom", CORE_UNIT},
	{"GenuineIntel-6-1[AEF]", "nhm", CORE_UNIT},
	{"GenuineIntel-6-2E", "nhm_ex", CORE_UNIT},
	{"GenuineIntel-6-25", "wsm", CORE_UNIT},
	{"GenuineIntel-6-2[CF]", "wsm_dp", CORE_UNIT},
	{"GenuineIntel-6-2A", "snb", CORE_UNIT},
	{"GenuineIntel-6-2D", "snb_ep", CORE_UNIT},
	{"GenuineIntel-6-3A", "ivb", CORE_UNIT},
	{"GenuineIntel-6-3E", "ivb_ep", CORE_UNIT},
	{"GenuineIntel-6-(3C|45|46)", "hsw", CORE_UNIT},
	{"GenuineIntel-6-3F", "hsw_ep", CORE_UNIT},
	{"GenuineIntel-6-(3D|47)", "bdw", CORE_UNIT},
	{"GenuineIntel-6-(4F|56)", "bdw_ep", CORE_UNIT},
	{"GenuineIntel-6-(4E|5E|8E|9E|A5|A6)", "skl", CORE_UNIT},
	{"GenuineIntel-6-55-[0-4]", "skx", CORE_UNIT},
	{"GenuineIntel-6-55-[5-9A-F]", "clx", CORE_UNIT},
	{"GenuineIntel-6-(7D|7E|8C|8D|A7)", "icl", CORE_UNIT},
	{"GenuineIntel-6-6[AC]", "icx", CORE_UNIT},
	{"GenuineIntel-6-(8F|CF)", "spr", CORE_UNIT},
	{"GenuineIntel-6-(97|9A|B7|BA|BF)", "adl_glc", "cpu_core"},
	{"GenuineIntel-6-(97|9A|B7|BA|BF)", "adl_grt", "cpu_atom"},
	{"GenuineIntel-6-(37|4C|4D)", "slm", CORE_UNIT},
	{"GenuineIntel-6-5[CF]", "glm", CORE_UNIT},
	{"GenuineIntel-6-86", "tmt", CORE_UNIT},
	{"GenuineIntel-6-57", "knl", CORE_UNIT},
	{"GenuineIntel-6-85", "knm", CORE_UNIT},
	{"AuthenticAMD-17", "amd64_fam11h_turion", CORE_UNIT},
	{"AuthenticAMD-18", "amd64_fam12h_llano", CORE_UNIT},
	{"AuthenticAMD-20", "amd64_fam14h_bobcat", CORE_UNIT},
	{"AuthenticAMD-21", "amd64_fam15h_interlagos", CORE_UNIT},
	{"AuthenticAMD-21", "amd64_fam15h_nb", "amd_nb"},
	{"AuthenticAMD-22", "amd64_fam16h", CORE_UNIT},
	{"AuthenticAMD-23-[12]?[0-9A-F]", "amd64_fam17h_zen1", CORE_UNIT},
	{"AuthenticAMD-23-[3-9A-F][0-9A-F]", "amd64_fam17h_zen2", CORE_UNIT},
	{"HygonGenuine-24", "amd64_fam17h_zen1", CORE_UNIT},
	{"AuthenticAMD-25-[2-5]?[0-9A-F]", "amd64_fam19h_zen3", CORE_UNIT},
	{"AuthenticAMD-25-[2-5]?[0-9A-F]", "amd64_fam19h_zen3_l3", "amd_l3"},
	{"AuthenticAMD-25-[16-9A-F][0-9A-F]", "amd64_fam19h_zen4", CORE_UNIT},
	{"AuthenticAMD-26", "amd64_fam1ah_zen5", CORE_UNIT},
};

/*
 * libpfm4 knows no PIC limits, and on Intel an event on the wrong PIC counts wrongly without any sign. So each event
 * keeps to PICs that every model of its kind allows for its code. The first row that fits holds.
 */
static const struct {
	const char *pmus; /* between blanks; NULL for all */
	unsigned first_code, last_code;
	int umask;
	uint32_t pics;
} pic_limits[] = {
	{"core atom", 0x11, 0x13, ANY_UMASK, BIT(1)},
	{"core", 0x19, 0x19, ANY_UMASK, BIT(1)},
	{"core atom nhm nhm_ex wsm wsm_dp", 0x00, 0xff, ANY_UMASK, BIT(0)},
	{"slm glm tmt knl knm adl_grt", 0x00, 0xff, ANY_UMASK, BIT(0) | BIT(1)},
	{NULL, 0x48, 0x48, ANY_UMASK, BIT(2)},
	{NULL, 0xa3, 0xa3, ANY_UMASK, BIT(2)},
	{NULL, 0xc0, 0xc0, 0x01, BIT(1)},
	{NULL, 0xa4, 0xa4, ANY_UMASK, BIT(0)},
	{NULL, 0xcd, 0xce, ANY_UMASK, BIT(0)},
	{"spr adl_glc", 0xc0, 0xc0, 0x02, BIT(1)},
	{NULL, 0x00, 0xff, ANY_UMASK, 0xf},
};

/* Codes of libpfm4 4.13 for Ice Lake and Sapphire Rapids that count something else, and Intel's own. */
static const struct {
	const char *name;
	uint64_t wrong, config, extra;
} corrections[] = {
	{"topdown.backend_bound_slots", 0x0200, 0x02a4, 0},      {"topdown.bad_spec_slots", 0x0400, 0x04a4, 0},
	{"topdown.br_mispredict_slots", 0x0800, 0x08a4, 0},      {"topdown.memory_bound_slots", 0x1000, 0x10a4, 0},
	{"mem_load_misc_retired.uc", 0x04c4, 0x04d4, 0},         {"arith.idiv_active", 0x08b0, 0x010008b0, 0},
	{"arith.int_divider_active", 0x08b0, 0x010008b0, 0},     {"inst_retired.any", 0x01c0, 0x00c0, 0},
	{"int_misc.unknown_branch_cycles", 0x07ad, 0x40ad, 0x7}, {"uops_retired.ms", 0x08c2, 0x04c2, 0x8},
};

static bool has_word(const char *words, const char *wanted) {
	char word[32];
	while (next_word(&words, " ", word, sizeof(word)))
		if (!strcmp(word, wanted))
			return true;
	return false;
}

static uint32_t safe_pics(const char *pmu, uint64_t config) {
	unsigned code = config & 0xff;
	int umask = (int)(config >> 8 & 0xff);
	for (size_t i = 0; code && i < ARRAY_SIZE(pic_limits); i++)
		if ((!pic_limits[i].pmus || has_word(pic_limits[i].pmus, pmu)) && code >= pic_limits[i].first_code &&
		    code <= pic_limits[i].last_code && (pic_limits[i].umask == ANY_UMASK || pic_limits[i].umask == umask))
			return pic_limits[i].pics;
	return 0;
}

static bool is_load_latency(uint64_t config, uint64_t extra) {
	unsigned select = config & 0xffff;
	return select == 0x01cd || select == 0x100b || (select == 0x05d0 && extra);
}

static void add_event(const struct importer *importer, const char *name, const char *brief, const char *details) {
	char qualified[NAME_SPELLED_SIZE + 64];
	uint64_t codes[4] = {0};
	pfm_pmu_encode_arg_t encoded = {.codes = codes, .count = ARRAY_SIZE(codes), .size = sizeof(encoded)};
	snprintf(qualified, sizeof(qualified), "%s::%s", importer->pmu, name);
	if (importer->library.encode(qualified, PFM_PLM0 | PFM_PLM3, PFM_OS_NONE, &encoded) != PFM_SUCCESS)
		return;
	enum lineage lineage = importer->processor->lineage;
	uint64_t config = codes[0], extra = encoded.count > 1 ? codes[1] : 0;
	if (importer->processor->vendor[0])
		config &= ~(SELECT_CONTROL | (lineage & ANY_AMD ? AMD_GUEST_AND_HOST : 0));
	else if (lineage == LINEAGE_ARM)
		config &= ARM_EVENT_BITS;

	struct event_list *list = importer->list;
	char *our_name = event_list_keep(list, name);
	make_lower_case(our_name);
	/* With several unit masks, or a number, only libpfm4's spelling leads back to it. */
	char *colon = strchr(our_name, ':');
	if (colon && !strchr(colon + 1, ':') && strncmp(colon, ":0x", 3) != 0)
		*colon = '.';
	for (size_t i = 0; i < ARRAY_SIZE(corrections) && has_word("icl icx spr", importer->pmu); i++)
		if (config == corrections[i].wrong && !strcmp(our_name, corrections[i].name)) {
			config = corrections[i].config;
			extra = corrections[i].extra;
		}
	struct event event = {
		.name = our_name,
		.unit = importer->unit,
		.terms = event_list_print(list, "config=%#" PRIx64 ",config1=%#" PRIx64, config, extra),
		.topic = "libpfm4",
		.brief = brief,
		.details = details,
	};
	if (lineage == LINEAGE_INTEL) {
		event.pics = safe_pics(importer->pmu, config);
		event.obstacle = is_load_latency(config, extra) ? LOAD_LATENCY_OBSTACLE : NULL;
	}
	event_list_add(list, &event);
}

static const char *keep_description(const struct importer *importer, const char *text) {
	char *copy = event_list_keep(importer->list, text ? text : "");
	make_printable(copy);
	return copy;
}

/* The event by itself, if it needs no unit mask or has a default, and then with each unit mask. */
static void add_with_umasks(const struct importer *importer, int index) {
	pfm_event_info_t event = {.size = sizeof(event)};
	if (importer->library.event_info(index, PFM_OS_NONE, &event) != PFM_SUCCESS)
		return;
	const char *description = keep_description(importer, event.desc);
	add_event(importer, event.name, description, NULL);
	for (int i = 0; i < event.nattrs; i++) {
		pfm_event_attr_info_t attribute = {.size = sizeof(attribute)};
		if (importer->library.attribute_info(index, i, PFM_OS_NONE, &attribute) != PFM_SUCCESS ||
		    attribute.type != PFM_ATTR_UMASK)
			continue;
		char name[192];
		snprintf(name, sizeof(name), "%s:%s", event.name, attribute.name);
		add_event(importer, name, keep_description(importer, attribute.desc), description);
	}
}

static const char *find_umask(const struct importer *importer, const pfm_event_info_t *event, const char *name) {
	for (int i = 0; i < event->nattrs; i++) {
		pfm_event_attr_info_t attribute = {.size = sizeof(attribute)};
		if (importer->library.attribute_info(event->idx, i, PFM_OS_NONE, &attribute) == PFM_SUCCESS &&
		    attribute.type == PFM_ATTR_UMASK && !strcasecmp(attribute.name, name))
			return attribute.name;
	}
	return NULL;
}

static void add_if_wanted(const struct importer *importer, int index) {
	const struct pfm_name *wanted = importer->wanted;
	pfm_event_info_t event = {.size = sizeof(event)};
	if (importer->library.event_info(index, PFM_OS_NONE, &event) != PFM_SUCCESS ||
	    strcasecmp(event.name, wanted->event) != 0)
		return;
	event.idx = index;
	char name[NAME_SPELLED_SIZE];
	size_t length = (size_t)snprintf(name, sizeof(name), "%s", event.name);
	for (size_t i = 0; i < wanted->n_umasks && length < sizeof(name); i++) {
		const char *umask = find_umask(importer, &event, wanted->umasks[i]);
		uint64_t number;
		if (umask)
			length += (size_t)snprintf(name + length, sizeof(name) - length, ":%s", umask);
		else if (parse_u64(wanted->umasks[i], &number) == 0 && number <= UINT8_MAX)
			length += (size_t)snprintf(name + length, sizeof(name) - length, ":0x%" PRIx64, number);
		else
			return;
	}
	if (length < sizeof(name))
		add_event(importer, name, NULL, NULL);
}

/* With no name: the core PMU that libpfm4 has detected. */
static void add_pmu(struct importer *importer, const char *name, const char *unit) {
	/* The library may be newer than its header, and know more PMUs. */
	for (int id = 0; id < PFM_PMU_MAX * 4; id++) {
		pfm_pmu_info_t pmu = {.size = sizeof(pmu)};
		if (importer->library.pmu_info((pfm_pmu_t)id, &pmu) != PFM_SUCCESS ||
		    (name ? strcmp(pmu.name, name) != 0 : !pmu.is_present || !pmu.is_dfl || pmu.type != PFM_PMU_TYPE_CORE))
			continue;
		if (importer->wanted && importer->wanted->pmu && strcasecmp(importer->wanted->pmu, pmu.name) != 0)
			return;
		importer->has_found_pmu = true;
		importer->pmu = pmu.name;
		importer->unit = unit;
		for (int index = pmu.first_event; index != -1; index = importer->library.next_event(index))
			(importer->wanted ? add_if_wanted : add_with_umasks)(importer, index);
		return;
	}
}

#define FIND_SYMBOL(library, field, symbol) ((library)->field = (__typeof__(symbol) *)dlsym((library)->handle, #symbol))

static bool open_library(struct library *library) {
	if (!(library->handle = dlopen("libpfm.so.4", RTLD_LAZY | RTLD_LOCAL)))
		return false;
	if (FIND_SYMBOL(library, initialize, pfm_initialize) && FIND_SYMBOL(library, terminate, pfm_terminate) &&
	    FIND_SYMBOL(library, pmu_info, pfm_get_pmu_info) && FIND_SYMBOL(library, next_event, pfm_get_event_next) &&
	    FIND_SYMBOL(library, event_info, pfm_get_event_info) &&
	    FIND_SYMBOL(library, attribute_info, pfm_get_event_attr_info) &&
	    FIND_SYMBOL(library, encode, pfm_get_os_event_encoding) && library->initialize() == PFM_SUCCESS)
		return true;
	dlclose(library->handle);
	return false;
}

void pfm_prepare(void) {
	setenv("LIBPFM_ENCODE_INACTIVE", "1", true);
}

bool pfm_add_named(struct event_list *list, const struct processor *processor, bool may_detect,
                   const struct pfm_name *name) {
	struct importer importer = {.list = list, .processor = processor, .wanted = name};
	if (!open_library(&importer.library))
		return false;
	bool known = false;
	for (size_t i = 0; i < ARRAY_SIZE(known_pmus); i++)
		if (processor_matches(processor, known_pmus[i].pattern) > 0) {
			add_pmu(&importer, known_pmus[i].pmu, known_pmus[i].unit);
			known = true;
		}
	if (!known && may_detect)
		add_pmu(&importer, NULL, CORE_UNIT);
	importer.library.terminate();
	dlclose(importer.library.handle);
	return importer.has_found_pmu;
}

void pfm_add_events(struct event_list *list, const struct processor *processor, bool may_detect) {
	pfm_add_named(list, processor, may_detect, NULL);
}
