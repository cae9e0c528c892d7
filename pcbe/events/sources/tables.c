/* Finds a processor's event tables through a map file, in Linux's layout or intel/perfmon's, and reads them. */
#include "pcbe/events/sources/tables.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "pcbe/events/layers.h"
#include "pcbe/events/sources/table_entry.h"

#define FILE_SIZE_MAX (64 << 20)

enum column {
	COLUMN_PATTERN,
	COLUMN_VERSION,
	COLUMN_PATH,
	COLUMN_TYPE,
	/* Only in intel/perfmon. */
	COLUMN_CORE_TYPE,
	COLUMN_NATIVE_MODEL,
	COLUMN_CORE_ROLE,
	N_COLUMNS,
};

struct loader {
	const struct catalog_config *config;
	struct table_file file;
	char root[PATH_MAX]; /* holds the map file */
	json_t *standard;    /* what ArchStdEvent can name, by name in lower case; read when first needed */
};

static void PRINTF_LIKE(2) report(const struct loader *loader, const char *format, ...) {
	char problem[PATH_MAX + 256];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(problem, sizeof(problem), format, arguments);
	va_end(arguments);
	make_printable(problem);
	if (loader->config->report)
		loader->config->report(loader->config->context, problem);
}

static bool join(char path[PATH_MAX], const char *folder, const char *name) {
	return snprintf(path, PATH_MAX, "%s/%s", folder, name + strspn(name, "/")) < PATH_MAX;
}

/* A malloc'ed text, or NULL after a report. */
static char *read_file(const struct loader *loader, const char *path) {
	struct stat status;
	char *text = NULL;
	int r = stat(path, &status) < 0 ? -errno : !S_ISREG(status.st_mode) ? -EINVAL : 0;
	if (r == 0) {
		size_t size = min_u64((size_t)status.st_size, FILE_SIZE_MAX) + 1;
		r = (text = malloc(size)) ? read_text_at(AT_FDCWD, path, text, size) : -ENOMEM;
	}
	if (r == 0)
		return text;
	report(loader, "%s: %s", path, r == -EINVAL ? "not a regular file" : strerror(-r));
	free(text);
	return NULL;
}

/* A file's array of entries, or NULL. */
static json_t *read_entries(const struct loader *loader, const char *path) {
	char *text = read_file(loader, path);
	if (!text)
		return NULL;
	json_error_t error;
	json_t *document = json_loads(text, 0, &error);
	free(text);
	if (!document)
		report(loader, "%s:%d:%d: %s", path, error.line, error.column, error.text);
	/* An object with no "Events", such as metricgroups.json, has no entries. */
	json_t *entries = json_incref(json_is_object(document) ? json_object_get(document, "Events") : document);
	json_decref(document);
	return entries;
}

static void for_each_json_file(struct loader *loader, const char *folder,
                               void (*visit)(struct loader *, const char *)) {
	struct dirent **names;
	int n = scandir(folder, &names, NULL, alphasort);
	if (n < 0) {
		report(loader, "%s: %s", folder, strerror(errno));
		return;
	}
	for (int i = 0; i < n; i++) {
		char path[PATH_MAX];
		if (fnmatch("*.json", names[i]->d_name, FNM_PERIOD) == 0 && join(path, folder, names[i]->d_name))
			visit(loader, path);
		free(names[i]);
	}
	free(names);
}

static void standard_key(const json_t *name, char key[128]) {
	snprintf(key, 128, "%s", json_is_string(name) ? json_string_value(name) : "");
	make_lower_case(key);
}

static void add_standard_file(struct loader *loader, const char *path) {
	json_t *entries = read_entries(loader, path);
	for (size_t i = 0; i < json_array_size(entries); i++) {
		json_t *entry = json_array_get(entries, i), *name = json_object_get(entry, "EventName");
		char key[128];
		standard_key(name ? name : json_object_get(entry, "MetricName"), key);
		if (*key)
			json_object_set(loader->standard, key, entry);
	}
	json_decref(entries);
}

/* The encoding is always the standard entry's; the other fields only where the model's entry has none. */
static bool inherit_standard(struct loader *loader, json_t *entry, const json_t *name) {
	if (!loader->standard) {
		loader->standard = json_object();
		for_each_json_file(loader, loader->root, add_standard_file);
	}
	char key[128];
	standard_key(name, key);
	json_t *standard = json_object_get(loader->standard, key);
	json_object_del(entry, "EventCode");
	return standard && json_object_update_missing(entry, standard) == 0;
}

static const char *topic_of(const struct loader *loader, const char *path) {
	const char *name = strrchr(path, '/') + 1;
	char *topic = event_list_keep_part(loader->file.list, name, strlen(name) - strlen(".json"));
	for (char *c = topic; (c = strpbrk(c, "-_"));)
		*c = ' ';
	make_printable(topic);
	return topic;
}

static void add_file(struct loader *loader, const char *path) {
	json_t *entries = read_entries(loader, path);
	loader->file.topic = topic_of(loader, path);
	for (size_t i = 0; i < json_array_size(entries); i++) {
		json_t *entry = json_array_get(entries, i);
		const json_t *standard_name = json_object_get(entry, "ArchStdEvent");
		const char *fault = standard_name && !inherit_standard(loader, entry, standard_name)
		                        ? "its ArchStdEvent is not among the architecture's standard events"
		                        : table_entry_add(&loader->file, entry);
		if (fault)
			report(loader, "%s: entry %zu: %s", path, i + 1, fault);
	}
	json_decref(entries);
}

/* intel/perfmon has a row for each file. Its metrics are in a grammar of their own, and its uncore files optional. */
static void add_perfmon_row(struct loader *loader, char *const columns[N_COLUMNS], const char *path) {
	const char *type = columns[COLUMN_TYPE], *role = columns[COLUMN_CORE_ROLE];
	if (!strcmp(type, "hybridcore"))
		loader->file.core_unit = !strcmp(role, "Core")   ? "cpu_core"
		                         : !strcmp(role, "Atom") ? "cpu_atom"
		                                                 : "cpu_lowpower";
	if (!strcmp(type, "core") || !strcmp(type, "hybridcore") ||
	    (!strncmp(type, "uncore", 6) && access(path, F_OK) == 0))
		add_file(loader, path);
}

static int row_matches(const struct processor *processor, const char *pattern) {
	uint64_t row, midr;
	if (processor->lineage != LINEAGE_ARM)
		return processor_matches(processor, pattern);
	return parse_u64(pattern, &row) == 0 && parse_u64(processor->id, &midr) == 0 && midr_is_covered(midr, row);
}

/* Whether a row matched. With no list to add to, it only tells that. */
static bool add_mapped(struct loader *loader, const char *map_path, const struct processor *processor) {
	char *map = read_file(loader, map_path), *rest = map, *line;
	bool found = false;
	for (unsigned number = 1; (line = strsep(&rest, "\n")); number++) {
		line[strcspn(line, "#\r")] = '\0';
		if (!line[strspn(line, " \t")])
			continue;
		char *columns[N_COLUMNS], path[PATH_MAX];
		for (size_t i = 0; i < N_COLUMNS; i++)
			columns[i] = line ? strsep(&line, ",") : "";
		int matches = *columns[COLUMN_PATH] ? row_matches(processor, columns[COLUMN_PATTERN]) : -EINVAL;
		if (matches < 0)
			report(loader, "%s:%u: expected a simple regular expression, a version and a path", map_path, number);
		if (matches <= 0 || !join(path, loader->root, columns[COLUMN_PATH]))
			continue;
		found = true;
		if (!loader->file.list)
			break;
		if (fnmatch("*.json", path, 0) != 0) {
			for_each_json_file(loader, path, add_file);
			break;
		}
		add_perfmon_row(loader, columns, path);
	}
	free(map);
	return found;
}

static bool find_map(struct loader *loader, char map_path[PATH_MAX]) {
	enum lineage lineage = loader->file.processor->lineage;
	const char *architecture = lineage == LINEAGE_ARM ? "arm64" : lineage == LINEAGE_POWER ? "powerpc" : "x86";
	const char *tree = loader->config->event_tables;
	if (join(loader->root, tree, architecture) && join(map_path, loader->root, "mapfile.csv") &&
	    (access(map_path, F_OK) == 0 || errno == EACCES))
		return true;
	snprintf(loader->root, sizeof(loader->root), "%s", tree);
	return join(map_path, tree, "mapfile.csv") && access(map_path, F_OK) == 0;
}

static enum tables_state load(struct loader *loader) {
	const struct processor *processor = loader->file.processor;
	char map_path[PATH_MAX];
	if (!loader->config->event_tables || !*loader->config->event_tables || !find_map(loader, map_path))
		return TABLES_ABSENT;
	/* Hygon's Dhyana is a Zen 1 that Linux's map file does not list. */
	struct processor zen1;
	bool found = add_mapped(loader, map_path, processor) ||
	             (!strcmp(processor->vendor, "HygonGenuine") && processor_parse("AuthenticAMD-23-1", &zen1) &&
	              add_mapped(loader, map_path, &zen1));
	return found ? TABLES_KNOW_PROCESSOR : TABLES_LACK_PROCESSOR;
}

enum tables_state tables_look(const char *directory, const struct processor *processor) {
	return load(&(struct loader){.config = &(struct catalog_config){.event_tables = directory},
	                             .file = {.processor = processor}});
}

enum tables_state tables_state_of(const struct catalog *catalog) {
	if (catalog_lacks_tables(catalog) || catalog_layer(catalog, LAYER_TABLE)->n_events ||
	    catalog_layer(catalog, LAYER_TABLE)->n_metrics)
		return TABLES_IN_USE;
	return tables_look(catalog_tables_directory(catalog), &catalog->processor);
}

void tables_add_events(struct event_list *list, const struct catalog_config *config, const struct processor *processor,
                       const char *core_unit) {
	struct loader loader = {.config = config, .file = {.list = list, .processor = processor, .core_unit = core_unit}};
	if (load(&loader) != TABLES_KNOW_PROCESSOR)
		return;
	json_decref(loader.standard);
#ifdef __GLIBC__
	/* The parsed JSON was several times the size of what is kept. */
	malloc_trim(0);
#endif
}
