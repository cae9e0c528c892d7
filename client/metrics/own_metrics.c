#include "client/metrics/own_metrics.h"

#include <ctype.h>
#include <dirent.h>
#include <fnmatch.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "client/metrics/formulas.h"
#include "proto/util/must.h"

#define FILE_SIZE_MAX (16 << 20)
#define BLANKS " \t\r\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum key {
	KEY_NAME,
	KEY_EXPRESSION,
	KEY_GROUPS,
	KEY_SCALE_UNIT,
	KEY_BRIEF,
	KEY_DETAILS,
	KEY_UNIT,
	KEY_CONSTRAINT,
};

/* The last three are perf's, and mean nothing here. */
static const char *const keys[] = {
	"MetricName",
	"MetricExpr",
	"MetricGroup",
	"ScaleUnit",
	"BriefDescription",
	"PublicDescription",
	"Unit",
	"MetricConstraint",
	"MetricThreshold",
	"MetricgroupNoGroup",
	"DefaultMetricgroupName",
};

/* Where an entry starts. */
struct place {
	const char *path;
	unsigned line;
};

bool is_metric_file(const char *argument) {
	return strchr(argument, '/') || fnmatch("*.json", argument, FNM_CASEFOLD) == 0;
}

/* Without blanks at its ends, and safe to print. */
static char *clean_copy(const char *text, size_t length) {
	size_t leading = min_u64(strspn(text, BLANKS), length);
	while (length > leading && strchr(BLANKS, text[length - 1]))
		length--;
	char *copy = must(strndup(text + leading, length - leading));
	for (char *blank = copy; (blank = strpbrk(blank, "\t\r\n"));)
		*blank = ' ';
	make_printable(copy);
	return copy;
}

/* A key that is misspelled must not go unnoticed: without its ScaleUnit, a metric would be off by a factor. */
static int take_texts(json_t *entry, const char *texts[ARRAY_SIZE(keys)], struct refusal *refusal) {
	if (!json_is_object(entry))
		return refuse(refusal, BAD_SPEC, "expected a metric: {\"MetricName\": \"...\", \"MetricExpr\": \"...\"}");
	const char *key;
	json_t *value;
	json_object_foreach (entry, key, value) {
		size_t index = 0;
		while (index < ARRAY_SIZE(keys) && strcasecmp(keys[index], key) != 0)
			index++;
		if (strncasecmp(key, "Event", strlen("Event")) == 0)
			return refuse(refusal, BAD_SPEC,
			              "this file cannot define events; put the code in the expression, as in r1c2");
		if (index == ARRAY_SIZE(keys))
			return refuse(refusal, BAD_SPEC,
			              "'%.64s' is no key of a metric; use MetricName, MetricExpr, MetricGroup, ScaleUnit, "
			              "BriefDescription, PublicDescription, Unit or MetricConstraint",
			              key);
		if (texts[index])
			return refuse(refusal, BAD_SPEC, "%s is given twice; keep one", keys[index]);
		if (!json_is_string(value) && !json_is_null(value))
			return refuse(refusal, BAD_SPEC, "the value of %s must be one text, in double quotes", keys[index]);
		texts[index] = json_string_value(value);
	}
	return 0;
}

static void define(Cpcd__Metric *metric, const char *const *texts, const char *path) {
	cpcd__metric__init(metric);
	const struct {
		enum key key;
		char **field;
	} fields[] = {
		{KEY_NAME, &metric->name},   {KEY_EXPRESSION, &metric->expression}, {KEY_SCALE_UNIT, &metric->scale_unit},
		{KEY_BRIEF, &metric->brief}, {KEY_DETAILS, &metric->details},       {KEY_CONSTRAINT, &metric->constraint},
		{KEY_UNIT, &metric->pmu},
	};
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		const char *text = texts[fields[i].key] ? texts[fields[i].key] : "";
		*fields[i].field = clean_copy(text, strlen(text));
	}
	/* In the tables it may also name an uncore unit, which the events tell as well. */
	if (strncasecmp(metric->pmu, "cpu_", strlen("cpu_")) != 0)
		*metric->pmu = '\0';
	for (char *letter = metric->pmu; *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);
	metric->source = must(strdup(path));
	for (const char *rest = texts[KEY_GROUPS]; rest && *(rest += strspn(rest, BLANKS ";,"));
	     rest += strcspn(rest, ";,"))
		*APPEND(metric->groups, metric->n_groups) = clean_copy(rest, strcspn(rest, ";,"));
}

static int check_definition(const Cpcd__Metric *metric, struct refusal *refusal) {
	if (!*metric->name || !*metric->expression)
		return refuse(refusal, BAD_SPEC, "this metric has no %s; add one", *metric->name ? "MetricExpr" : "MetricName");
	if (strchr(metric->name, ','))
		return refuse(refusal, BAD_SPEC, "-M could not name '%s', which has a comma; rename it", metric->name);
	const char *unit;
	if (!(scale_of(metric->scale_unit, &unit) > 0) || (*unit && strchr(",-", *unit)))
		return refuse(refusal, BAD_SPEC,
		              "the ScaleUnit of %s is broken; write a factor above 0, with a decimal point, and then the unit, "
		              "as in 100%% or 0.001ms",
		              metric->name);
	struct expression *expression;
	if (expression_parse(metric->expression, &expression, refusal) < 0)
		return refuse(refusal, BAD_SPEC, "the expression of %s is broken: %s", metric->name, refusal->text);
	expression_free(expression);
	return 0;
}

/* Names must differ from those of the metrics from `first` on. */
static int add_entry(struct own_metrics *own, size_t first, json_t *entry, struct place place,
                     struct refusal *refusal) {
	const char *texts[ARRAY_SIZE(keys)] = {0};
	int r = take_texts(entry, texts, refusal);
	if (r < 0)
		return r;
	struct own_metric *metric = *APPEND(own->all, own->n_all) = must(malloc(sizeof(*metric)));
	metric->line = place.line;
	define(&metric->definition, texts, place.path);
	for (size_t i = first; i + 1 < own->n_all; i++) {
		const Cpcd__Metric *earlier = &own->all[i]->definition;
		if (strcasecmp(earlier->name, metric->definition.name) == 0 && !strcmp(earlier->pmu, metric->definition.pmu))
			return refuse(refusal, BAD_SPEC, "%s is defined at %s:%u too; rename one", earlier->name, earlier->source,
			              own->all[i]->line);
	}
	return check_definition(&metric->definition, refusal);
}

static int check_syntax(const char *path, const char *text, size_t size, struct refusal *refusal) {
	if (memchr(text, '\0', size))
		return refuse(refusal, BAD_SPEC, "%s: this is not UTF-8 text; save it as that, and not as UTF-16", path);
	json_error_t error;
	json_t *document = json_loads(text, JSON_REJECT_DUPLICATES, &error);
	if (!document)
		return refuse(refusal, BAD_SPEC, "%s:%d:%d: this is not JSON: %s%s", path, error.line, error.column, error.text,
		              strstr(error.text, "escape") ? "; write a backslash twice, as in page\\\\-faults"
		              : json_error_code(&error) == json_error_invalid_utf8 ? "; save the file as UTF-8"
		                                                                   : "");
	json_decref(document);
	return 0;
}

/* The text is a valid list, or one entry alone. jansson keeps no places, so it is given one entry at a time. */
static int add_entries(struct own_metrics *own, size_t first, const char *path, const char *text,
                       struct refusal *refusal) {
	struct place place = {path, 1};
	const char *at = text + strspn(text, BLANKS);
	for (at += *at == '['; *(at += strspn(at, BLANKS ",")) && *at != ']';) {
		for (; text < at; text++)
			place.line += *text == '\n';
		json_error_t end;
		json_t *entry = must(json_loads(at, JSON_DISABLE_EOF_CHECK | JSON_DECODE_ANY, &end));
		int r = add_entry(own, first, entry, place, refusal);
		json_decref(entry);
		if (r < 0)
			return refuse(refusal, BAD_SPEC, "%s:%u: %s", path, place.line, refusal->text);
		at += end.position;
	}
	return 0;
}

/* It may be a pipe. */
static int read_file(struct own_metrics *own, size_t first, const char *path, struct refusal *refusal) {
	FILE *file = fopen(path, "re");
	char *text = must(malloc(FILE_SIZE_MAX + 1));
	size_t size = file ? fread(text, 1, FILE_SIZE_MAX, file) : 0;
	int error = !file || ferror(file) ? errno : size == FILE_SIZE_MAX ? EFBIG : 0;
	if (file)
		fclose(file);
	text[size] = '\0';
	size_t mark = strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0 ? strlen(BYTE_ORDER_MARK) : 0;
	int r = error ? refuse(refusal, BAD_SPEC, "cannot read the metrics of %s: %s", path, strerror(error))
	              : check_syntax(path, text + mark, size - mark, refusal);
	if (r == 0)
		r = add_entries(own, first, path, text + mark, refusal);
	free(text);
	return r;
}

int own_metrics_read_file(struct own_metrics *own, const char *path, struct refusal *refusal) {
	char *with_slash = NULL;
	append_text(&with_slash, "", "%s%s", strchr(path, '/') ? "" : "./", path);
	size_t first = own->n_all;
	int r = read_file(own, first, with_slash, refusal);
	if (r == 0 && own->n_all == first)
		r = refuse(refusal, BAD_SPEC, "%s defines no metric", with_slash);
	free(with_slash);
	return r;
}

static int is_json_file(const struct dirent *entry) {
	return fnmatch("*.json", entry->d_name, FNM_CASEFOLD | FNM_PERIOD) == 0;
}

static int read_directory(struct own_metrics *own, const char *directory, struct refusal *refusal) {
	struct dirent **names;
	int n_names = scandir(directory, &names, is_json_file, alphasort), r = 0;
	if (n_names < 0)
		return refuse(refusal, BAD_SPEC, "cannot read the metrics in %s: %s", directory, strerror(errno));
	size_t first = own->n_all;
	for (int i = 0; i < n_names; i++) {
		char *path = NULL;
		append_text(&path, "", "%s/%s", directory, names[i]->d_name);
		r = r < 0 ? r : read_file(own, first, path, refusal);
		free(path);
		free(names[i]);
	}
	free(names);
	return r;
}

int own_metrics_read_directory(struct own_metrics *own, struct refusal *refusal) {
	const char *config = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
	char *directory = NULL;
	if (config && *config == '/')
		append_text(&directory, "", "%s/cpcd/metrics", config);
	else if (home && *home)
		append_text(&directory, "", "%s/.config/cpcd/metrics", home);
	/* After a change of user, HOME may be someone else's, and closed. */
	int r = directory && access(directory, F_OK) == 0 ? read_directory(own, directory, refusal) : 0;
	free(directory);
	return r;
}

void own_metrics_clear(struct own_metrics *own) {
	/* Each starts with its definition, whose parts are allocated as protobuf-c would have. */
	for (size_t i = 0; i < own->n_all; i++)
		cpcd__metric__free_unpacked(&own->all[i]->definition, NULL);
	free(own->all);
	*own = (struct own_metrics){0};
}
