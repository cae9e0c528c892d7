#include "pcbe/perf/counter.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "pcbe/events/layers.h"
#include "pcbe/perf/perf.h"
#include "pcbe/perf/test_count.h"

/* Both times, the id, the group, and lost samples. A later kernel's formats stay closed until they are looked at. */
#define READ_FORMATS UINT64_C(0x1f)

/* Programs often leave a select value's mode, interrupt and enable bits set, and x86's drivers ignore them. */
#if defined(__x86_64__) || defined(__i386__)
#define IGNORED_SELECT_BITS UINT64_C(0x530000)
#else
#define IGNORED_SELECT_BITS UINT64_C(0)
#endif

static bool is_generic(const Cpcd__Counter *counter) {
	return counter->type == PERF_TYPE_HARDWARE || counter->type == PERF_TYPE_HW_CACHE;
}

/* One that leaves out both modes is judged as user mode. */
static Cpcd__Mode mode_of(const Cpcd__Counter *counter) {
	return counter->exclude_kernel ? CPCD__MODE__MODE_USER
	       : counter->exclude_user ? CPCD__MODE__MODE_KERNEL
	                               : CPCD__MODE__MODE_ALL;
}

static const struct pmu *find_pmu(const struct pmu_list *pmus, const Cpcd__Counter *counter) {
	uint64_t type = is_generic(counter) ? counter->config >> PERF_PMU_TYPE_SHIFT : counter->type;
	bool takes_any_core = !type || type == PERF_TYPE_RAW;
	const struct pmu *first_core = NULL;
	for (size_t i = 0; i < pmus->n_pmus; i++) {
		const struct pmu *pmu = pmus->pmus[i];
		if (pmu->kind == PMU_CORE && !first_core)
			first_core = pmu;
		if (type && pmu->perf_type == type && (pmu->kind == PMU_CORE || (!is_generic(counter) && !takes_any_core)))
			return pmu;
	}
	return takes_any_core ? first_core : NULL;
}

static const char *built_in_name(const struct catalog *catalog, const Cpcd__Counter *counter) {
	const struct event_list *list = catalog_layer(catalog, LAYER_BUILT_IN);
	char terms[32];
	snprintf(terms, sizeof(terms), "config=%" PRIu64, counter->config);
	for (const struct event *event = list->events; event < list->events + list->n_events; event++) {
		bool is_it = is_generic(counter) ? event->form == EVENT_GENERIC && event->generic_type == counter->type &&
		                                       event->generic_config == (uint32_t)counter->config
		                                 : !strcmp(event->unit, "software") && !strcmp(event->terms, terms);
		if (is_it)
			return event->name;
	}
	return NULL;
}

static int resolve_as(const char *name, const struct encoding *encoding, struct resolution *out,
                      struct refusal *refusal) {
	if (!(out->encodings = malloc(sizeof(*encoding))))
		return refuse_no_memory(refusal);
	out->encodings[out->n_encodings++] = *encoding;
	out->mode = encoding->mode;
	out->scale = 1;
	snprintf(out->event, sizeof(out->event), "%s", name);
	return 0;
}

static int resolve_built_in(const struct pcbe *pcbe, const struct pmu *pmu, const Cpcd__Counter *counter,
                            struct resolution *out, struct refusal *refusal) {
	/* perf opens it to probe for features, and to stand in for what it measures by itself. */
	if (counter->type == PERF_TYPE_SOFTWARE && counter->config == PERF_COUNT_SW_DUMMY) {
		struct encoding dummy = perf_dummy_encoding(&pcbe->pmus);
		return resolve_as("dummy", &dummy, out, refusal);
	}
	Cpcd__Request request = CPCD__REQUEST__INIT;
	request.mode = mode_of(counter);
	if (!(request.event = (char *)built_in_name(pcbe->catalog, counter)))
		return refuse(refusal, INVALID_EVENT, "type %u has no event %#" PRIx64 " that cpcd counts; see 'cpcctl list'",
		              counter->type, counter->config);
	if (!is_generic(counter))
		return catalog_resolve(pcbe->catalog, &request, request.mode, out, refusal);
	struct encoding generic = {
		.pmu = pmu, .perf_type = counter->type, .config = {counter->config}, .mode = request.mode};
	return resolve_as(request.event, &generic, out, refusal);
}

static int resolve_code(const struct pcbe *pcbe, const struct pmu *pmu, const Cpcd__Counter *counter,
                        struct resolution *out, struct refusal *refusal) {
	static char *const names[] = {"config", "config1", "config2"};
	uint64_t ignored = pmu->kind == PMU_CORE ? IGNORED_SELECT_BITS & ~pmu_format_bits(pmu, 0) : 0;
	const uint64_t values[] = {counter->config & ~ignored, counter->config1, counter->config2};
	Cpcd__Attribute words[ARRAY_SIZE(names)], *pointers[ARRAY_SIZE(names)];
	Cpcd__Request request = CPCD__REQUEST__INIT;
	request.pmu = (char *)pmu->name;
	request.mode = mode_of(counter);
	request.attributes = pointers;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		cpcd__attribute__init(&words[i]);
		words[i].name = names[i];
		words[i].value = values[i];
		if (!i || values[i])
			pointers[request.n_attributes++] = &words[i];
	}
	int r = catalog_resolve(pcbe->catalog, &request, request.mode, out, refusal);
	if (r != 0)
		return r;
	/* A PMU's name can also be that of a family of them. */
	for (size_t i = 0; i < out->n_encodings; i++) {
		if (out->encodings[i].pmu == pmu) {
			out->encodings[0] = out->encodings[i];
			out->n_encodings = 1;
			return 0;
		}
	}
	resolution_clear(out);
	return refuse(refusal, INVALID_EVENT, "the %s PMU is gone; 'cpcctl info' shows those that there are", pmu->name);
}

int perf_counter_resolve(const struct pcbe *pcbe, const Cpcd__Counter *counter, struct resolution *out,
                         struct refusal *refusal) {
	*out = (struct resolution){0};
	if (counter->read_format & ~READ_FORMATS)
		return refuse(refusal, REQ_INVALID_FLAGS, "cpcd does not know the read format %#" PRIx64 "; leave it out",
		              counter->read_format & ~READ_FORMATS);
	if (counter->type == PERF_TYPE_TRACEPOINT || counter->type == PERF_TYPE_BREAKPOINT)
		return refuse(refusal, DENIED, "cpcd never opens a tracepoint or a breakpoint; run the program as root");
	const struct pmu *pmu = find_pmu(&pcbe->pmus, counter);
	if (!pmu && counter->type >= PERF_TYPE_MAX && catalog_look_again(pcbe->catalog))
		pmu = find_pmu(&pcbe->pmus, counter);
	if (!pmu)
		return refuse(refusal, INVALID_EVENT, "no PMU that counts has type %u here; 'cpcctl info' shows the PMUs",
		              counter->type);
	if (!pmu->ops->open_group)
		return refuse(refusal, NOT_SUPPORTED,
		              "a hardware counter has no descriptor on the msr back end; count it with 'cpcctl stat'");
	struct pcbe_note note;
	if (perf_finds_not_counting(pmu, &note))
		return refuse(refusal, DEVICE_FAULT, "%s; %s", note.cause, note.fix);
	bool is_built_in = is_generic(counter) || pmu->kind == PMU_SOFTWARE;
	return (is_built_in ? resolve_built_in : resolve_code)(pcbe, pmu, counter, out, refusal);
}

int perf_counter_open(const Cpcd__Counter *counter, const struct encoding *encoding, pid_t tid, int cpu,
                      int leader_fd) {
	bool is_user_only = encoding->mode == CPCD__MODE__MODE_USER;
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = encoding->perf_type,
		.config = encoding->config[0],
		.config1 = encoding->config[1],
		.config2 = encoding->config[2],
		.read_format = counter->read_format & READ_FORMATS,
		.disabled = counter->disabled || leader_fd < 0,
		.inherit = counter->inherit != 0,
		.inherit_thread = counter->inherit_thread != 0,
		.enable_on_exec = counter->enable_on_exec != 0,
		.remove_on_exec = counter->remove_on_exec != 0,
		.exclude_user = counter->exclude_user != 0,
		.exclude_kernel = counter->exclude_kernel || is_user_only,
		.exclude_hv = counter->exclude_hv || is_user_only,
		.exclude_idle = counter->exclude_idle != 0,
		.exclude_host = counter->exclude_host != 0,
		.exclude_guest = counter->exclude_guest != 0,
	};
	return perf_open(&attr, tid, cpu, leader_fd);
}
