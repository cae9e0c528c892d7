/* A catalogue's life, and its listing. */
#include <stdio.h>
#include <string.h>

#include "pcbe/events/catalog.h"
#include "pcbe/events/layers.h"
#include "pcbe/events/sources/sysfs.h"
#include "pcbe/events/units.h"

#define WORDS_MAX 32

static const char *const source_names[N_LAYERS] = {BUILT_IN_SOURCE, "alias", "table", "sysfs", "libpfm4"};

struct listed_event {
	const struct event *event;
	enum layer layer;
};

/* All that reading the tables takes and gives, apart from the rest so that another thread can do it. */
struct table_order {
	struct catalog_config config;
	struct ordered_core {
		struct processor processor;
		const char *unit;
	} * cores;
	size_t n_cores;
	struct event_list list;
	char **problems;
	size_t n_problems;
};

struct catalog_cache {
	struct table_order order;
	bool has_missed_tables;
	struct event_list layers[N_LAYERS];
	bool loaded[N_LAYERS];
	struct listed_event *listing;
	size_t n_listed;

	/* The strings of the entry that was last handed out. */
	char name[256];
	char pmu[64];
	char words[WORDS_MAX][129];
	char *word_pointers[WORDS_MAX];
};

static int order_table(struct table_order *order, const struct processor *processor, const char *unit) {
	struct ordered_core *core = ARRAY_APPEND(order->cores, order->n_cores);
	if (core)
		*core = (struct ordered_core){*processor, unit};
	return core ? 0 : -ENOMEM;
}

/* An Arm system may have several kinds of core, each with its own PMU, id and table. */
static int order_tables(struct catalog *catalog, const struct catalog_config *config) {
	struct table_order *order = &catalog->cache->order;
	order->config = *config;
	if (catalog->processor.lineage != LINEAGE_ARM || !config->sysfs || count_core_pmus(config->pmus) < 2)
		return order_table(order, &catalog->processor, CORE_UNIT);
	int r = 0;
	for (size_t i = 0; r == 0 && i < config->pmus->n_pmus; i++) {
		const struct pmu *pmu = config->pmus->pmus[i];
		struct processor core;
		char midr[sizeof(core.id)];
		if (pmu->kind == PMU_CORE && sysfs_read_midr(config->sysfs, &pmu->cpus, midr, sizeof(midr)) == 0 &&
		    processor_parse(midr, &core))
			r = order_table(order, &core, pmu->name);
	}
	return r;
}

/* Keeps what it takes to read them again. */
static void order_clear(struct table_order *order) {
	for (size_t i = 0; i < order->n_problems; i++)
		free(order->problems[i]);
	free(order->problems);
	event_list_clear(&order->list);
	*order = (struct table_order){.config = order->config, .cores = order->cores, .n_cores = order->n_cores};
}

static void keep_problem(void *context, const char *problem) {
	struct table_order *order = context;
	char **kept = ARRAY_APPEND(order->problems, order->n_problems);
	if (kept)
		*kept = strdup(problem);
}

bool catalog_lacks_tables(const struct catalog *catalog) {
	return !catalog->cache->loaded[LAYER_TABLE];
}

void catalog_read_tables(const struct catalog *catalog) {
	struct table_order *order = &catalog->cache->order;
	struct catalog_config config = {
		.event_tables = order->config.event_tables, .report = keep_problem, .context = order};
	for (size_t i = 0; i < order->n_cores; i++)
		tables_add_events(&order->list, &config, &order->cores[i].processor, order->cores[i].unit);
	if (event_list_index(&order->list) < 0) {
		event_list_clear(&order->list);
		keep_problem(order, "there was not enough memory for the event tables");
	}
}

static void forget_listing(struct catalog_cache *cache) {
	free(cache->listing);
	cache->listing = NULL;
	cache->n_listed = 0;
}

void catalog_take_tables(const struct catalog *catalog) {
	struct catalog_cache *cache = catalog->cache;
	struct table_order *order = &cache->order;
	for (size_t i = 0; order->config.report && i < order->n_problems; i++)
		if (order->problems[i])
			order->config.report(order->config.context, order->problems[i]);
	cache->layers[LAYER_TABLE] = order->list;
	cache->loaded[LAYER_TABLE] = true;
	cache->has_missed_tables = false;
	order->list = (struct event_list){0};
	order_clear(order);
	forget_listing(cache);
}

void catalog_forget_tables(const struct catalog *catalog) {
	event_list_clear(&catalog->cache->layers[LAYER_TABLE]);
	catalog->cache->loaded[LAYER_TABLE] = false;
	forget_listing(catalog->cache);
}

const char *catalog_tables_directory(const struct catalog *catalog) {
	return catalog->cache->order.config.event_tables;
}

bool catalog_missed_tables(const struct catalog *catalog) {
	bool has_missed = catalog->cache->has_missed_tables;
	catalog->cache->has_missed_tables = false;
	return has_missed;
}

/* Whether the kernel drives the one core PMU, which is then that of the processor that we run on. */
static bool runs_here(const struct catalog *catalog) {
	for (size_t i = 0; i < catalog->pmus->n_pmus; i++)
		if (catalog->pmus->pmus[i]->kind == PMU_CORE && !kernel_drives(catalog->pmus->pmus[i]))
			return false;
	return catalog->sysfs && count_core_pmus(catalog->pmus) == 1;
}

int catalog_new(const struct catalog_config *config, struct catalog **out, struct refusal *refusal) {
	struct catalog *catalog = calloc(1, sizeof(*catalog));
	if (!catalog || !(catalog->cache = calloc(1, sizeof(*catalog->cache))) ||
	    (config->sysfs && !(catalog->sysfs = strdup(config->sysfs)))) {
		catalog_free(catalog);
		return refuse_no_memory(refusal);
	}
	catalog->pmus = config->pmus;
	catalog->update_pmus = config->update_pmus;
	catalog->context = config->context;
	processor_parse(config->processor ? config->processor : "", &catalog->processor);

	struct event_list *layers = catalog->cache->layers;
	generic_add_events(&layers[LAYER_BUILT_IN]);
	legacy_add_events(&layers[LAYER_BUILT_IN], &catalog->processor);
	topdown_add_events(&layers[LAYER_BUILT_IN], config->pmus);
	pfm_prepare();
	int r = order_tables(catalog, config);
	catalog->cache->loaded[LAYER_BUILT_IN] = true;
	if (r < 0 || event_list_index(&layers[LAYER_BUILT_IN]) < 0) {
		catalog_free(catalog);
		return refuse_no_memory(refusal);
	}
	if (!config->defers_tables || !config->event_tables || access(config->event_tables, F_OK) < 0) {
		catalog_read_tables(catalog);
		catalog_take_tables(catalog);
	}
	*out = catalog;
	return 0;
}

void catalog_free(struct catalog *catalog) {
	if (!catalog)
		return;
	if (catalog->cache) {
		for (enum layer layer = 0; layer < N_LAYERS; layer++)
			event_list_clear(&catalog->cache->layers[layer]);
		free(catalog->cache->listing);
		order_clear(&catalog->cache->order);
		free(catalog->cache->order.cores);
	}
	free(catalog->cache);
	free(catalog->sysfs);
	free(catalog);
}

bool catalog_look_again(const struct catalog *catalog) {
	if (!catalog->update_pmus || !catalog->update_pmus(catalog->context))
		return false;
	struct catalog_cache *cache = catalog->cache;
	event_list_clear(&cache->layers[LAYER_SYSFS]);
	cache->loaded[LAYER_SYSFS] = false;
	forget_listing(cache);
	return true;
}

const struct event_list *catalog_layer(const struct catalog *catalog, enum layer layer) {
	struct event_list *list = &catalog->cache->layers[layer];
	/* Once the answer is void, it is not worth loading a later layer for. */
	catalog->cache->has_missed_tables |= layer == LAYER_TABLE && catalog_lacks_tables(catalog);
	if (catalog->cache->loaded[layer] || (catalog->cache->has_missed_tables && layer >= LAYER_TABLE))
		return list;
	if (layer == LAYER_ALIAS) {
		aliases_add_events(list, &catalog->processor);
		groups_add_events(list, &catalog->processor, catalog->pmus);
	}
	if (layer == LAYER_SYSFS && catalog->sysfs)
		sysfs_add_events(list, catalog->sysfs, catalog->pmus);
	if (layer == LAYER_LIBPFM && count_core_pmus(catalog->pmus))
		pfm_add_events(list, &catalog->processor, runs_here(catalog));
	catalog->cache->loaded[layer] = event_list_index(list) == 0;
	return list;
}

const struct event *catalog_find(const struct catalog *catalog, enum layer layer, const char *name,
                                 const struct pmu *pmu) {
	const struct event_name *names;
	size_t n = event_list_find(catalog_layer(catalog, layer), name, &names);
	for (size_t i = 0; i < n; i++)
		if (unit_has_pmu(names[i].event->unit, pmu))
			return names[i].event;
	return NULL;
}

/* The kernel's aliases outside the core go by perf's spelling, since several PMUs may have one name: msr/tsc/. */
static bool is_listed_with_pmu(const struct event *event, enum layer layer) {
	enum pmu_kind kind;
	return layer == LAYER_SYSFS && !(unit_kind(event->unit, &kind) && kind == PMU_CORE);
}

/* Whether its name leads to another event, or to the same one on an earlier box. */
static bool is_hidden(const struct catalog *catalog, const struct event *event, enum layer layer) {
	const struct event_name *names;
	for (enum layer earlier = 0; earlier < layer && !is_listed_with_pmu(event, layer); earlier++)
		if (event_list_find(catalog_layer(catalog, earlier), event->name, &names))
			return true;
	size_t n = event_list_find(catalog_layer(catalog, layer), event->name, &names);
	for (size_t i = 0; i < n && names[i].event != event; i++)
		if (units_are_one_family(names[i].event->unit, event->unit))
			return true;
	return false;
}

size_t catalog_n_events(const struct catalog *catalog) {
	struct catalog_cache *cache = catalog->cache;
	if (cache->listing)
		return cache->n_listed;
	size_t n_events = 1;
	for (enum layer layer = 0; layer < N_LAYERS; layer++)
		n_events += catalog_layer(catalog, layer)->n_events;
	if (!(cache->listing = calloc(n_events, sizeof(*cache->listing))))
		return 0;
	for (enum layer layer = 0; layer < N_LAYERS; layer++) {
		const struct event_list *list = &cache->layers[layer];
		for (size_t i = 0; i < list->n_events && cache->n_listed < n_events; i++)
			if (!is_hidden(catalog, &list->events[i], layer))
				cache->listing[cache->n_listed++] = (struct listed_event){&list->events[i], layer};
	}
	return cache->n_listed;
}

/* protobuf-c's strings are not const, though it only reads them. */
static char *text_field(const char *text) {
	return (char *)(text ? text : "");
}

static size_t split_words(struct catalog_cache *cache, const char *text, const char *separators) {
	size_t n = 0;
	for (; n < WORDS_MAX && next_word(&text, separators, cache->words[n], sizeof(cache->words[n])); n++)
		cache->word_pointers[n] = cache->words[n];
	return n;
}

void catalog_event(const struct catalog *catalog, size_t index, Cpcd__Event *out) {
	cpcd__event__init(out);
	if (index >= catalog_n_events(catalog))
		return;
	struct catalog_cache *cache = catalog->cache;
	const struct event *event = cache->listing[index].event;
	enum layer layer = cache->listing[index].layer;
	size_t unit_length = layer == LAYER_SYSFS ? unit_family_length(event->unit) : strlen(event->unit);
	snprintf(cache->pmu, sizeof(cache->pmu), "%.*s", (int)unit_length, event->unit);
	out->name = text_field(event->name);
	if (is_listed_with_pmu(event, layer)) {
		snprintf(cache->name, sizeof(cache->name), "%s/%s/", cache->pmu, event->name);
		out->name = cache->name;
	}
	out->n_aliases = split_words(cache, event->synonyms, " ");
	out->aliases = cache->word_pointers;
	out->pmu = cache->pmu;
	out->source = text_field(source_names[layer]);
	out->topic = text_field(event->topic);
	out->brief = text_field(event->brief);
	out->details = text_field(event->details);
	out->period = event->period;
	out->retire_latency = event->retire_latency;
}

/* The groups are in the layer of their events. */
size_t catalog_n_built_in_metrics(const struct catalog *catalog) {
	return catalog_layer(catalog, LAYER_BUILT_IN)->n_metrics + catalog_layer(catalog, LAYER_ALIAS)->n_metrics;
}

size_t catalog_n_metrics(const struct catalog *catalog) {
	return catalog_n_built_in_metrics(catalog) + catalog->cache->layers[LAYER_TABLE].n_metrics;
}

void catalog_metric(const struct catalog *catalog, size_t index, Cpcd__Metric *out) {
	cpcd__metric__init(out);
	if (index >= catalog_n_metrics(catalog))
		return;
	struct catalog_cache *cache = catalog->cache;
	enum layer layer = 0;
	while (index >= cache->layers[layer].n_metrics)
		index -= cache->layers[layer++].n_metrics;
	const struct metric *metric = &cache->layers[layer].metrics[index];
	out->name = text_field(metric->name);
	out->expression = text_field(metric->expression);
	out->n_groups = split_words(cache, metric->groups, ";");
	out->groups = cache->word_pointers;
	out->scale_unit = text_field(metric->scale_unit);
	out->brief = text_field(metric->brief);
	out->details = text_field(metric->details);
	out->source = text_field(layer == LAYER_TABLE ? source_names[layer] : BUILT_IN_SOURCE);
	out->pmu = text_field(metric->core_type);
	out->constraint = text_field(metric->constraint);
}
