#include "daemon/config.h"

#include <grp.h>
#include <inttypes.h>
#include <pwd.h>
#include <string.h>
#include <strings.h>

#include "build_config.h"
#include "daemon/log.h"
#include "proto/util/config_file.h"

#define DEFAULT_GROUP "cpcd"

static const char *const key_names[KEY_FIRST_QUOTA] = {
	"socket", "state-dir", "device-root", "event-tables", "backend", "reserve",
};
static const char *const default_paths[KEY_BACKEND] = {
	CPCD_DEFAULT_SOCKET,
	"/run/cpcd",
	"/dev/cpu",
	CPCD_DEFAULT_EVENT_TABLES,
};
static const char *const backend_names[] = {[PCBE_AUTO] = "auto", [PCBE_PERF] = "perf", [PCBE_MSR] = "msr"};

const char *config_key_name(enum config_key key) {
	return key < KEY_FIRST_QUOTA ? key_names[key] : quota_name((enum quota_kind)(key - KEY_FIRST_QUOTA));
}

/* "2", or "2@8-31". */
static int set_reserve(struct reserve *reserve, const char *value, struct refusal *refusal) {
	size_t length = strcspn(value, " \t@");
	const char *rest = value + length + strspn(value + length, " \t");
	char *number = strndup(value, length);
	if (!number)
		return refuse_no_memory(refusal);
	uint64_t n_pics;
	int r = parse_u64(number, &n_pics);
	free(number);
	*reserve = (struct reserve){0};
	if (r < 0 || n_pics > FIXED_PIC_BASE ||
	    (*rest && (*rest != '@' || !rest[1] || cpu_list_parse(rest + 1, &reserve->cpus) < 0)))
		return refuse(refusal, BAD_SPEC,
		              "reserve must be a whole number from 0 to %d, alone or with CPUs as in 2@8-31, not '%.60s'",
		              FIXED_PIC_BASE, value);
	reserve->n_pics = (unsigned)n_pics;
	return 0;
}

static int set_key(struct config *config, enum config_key key, const char *value, struct refusal *refusal) {
	if (key < KEY_BACKEND) {
		if (!*value)
			return refuse(refusal, BAD_SPEC, "%s needs a path", key_names[key]);
		free(config->paths[key]);
		return (config->paths[key] = strdup(value)) ? 0 : refuse_no_memory(refusal);
	}
	if (key == KEY_BACKEND) {
		for (size_t i = 0; i < ARRAY_SIZE(backend_names); i++) {
			config->backend = (enum pcbe_choice)i;
			if (!strcasecmp(value, backend_names[i]))
				return 0;
		}
		return refuse(refusal, BAD_SPEC, "'%.60s' is not a back end; write auto, perf or msr", value);
	}
	if (key == KEY_RESERVE)
		return set_reserve(&config->reserve, value, refusal);
	uint64_t number;
	if (parse_u64(value, &number) < 0 || !number || number > UINT32_MAX)
		return refuse(refusal, BAD_SPEC, "%s must be a whole number from 1 to %" PRIu32 ", not '%.60s'",
		              config_key_name(key), UINT32_MAX, value);
	config->limits[key - KEY_FIRST_QUOTA] = number;
	return 0;
}

static bool find_id(enum rule_kind kind, const char *name, unsigned *id) {
	const struct passwd *user = kind == RULE_USER ? getpwnam(name) : NULL;
	const struct group *group = kind == RULE_GROUP ? getgrnam(name) : NULL;
	uint64_t number = user ? user->pw_uid : group ? group->gr_gid : 0;
	bool found = user || group || (parse_u64(name, &number) == 0 && number < UINT32_MAX);
	*id = (unsigned)number;
	return found;
}

static struct rule *find_rule(const struct policy *policy, enum rule_kind kind, unsigned id) {
	for (size_t i = 0; i < policy->n_rules; i++)
		if (policy->rules[i].kind == kind && policy->rules[i].id == id)
			return &policy->rules[i];
	return NULL;
}

struct parse {
	struct config *config;
	enum {
		IN_NO_SECTION,
		IN_DAEMON,
		IN_RULE,
		IN_RULE_FOR_NOBODY
	} place;
	struct rule rule;
	bool has_key[N_KEYS];
};

static int take_section(struct parse *parse, const struct config_line *line, struct refusal *refusal) {
	size_t word = strcspn(line->section, " \t");
	const char *name = line->section + word + strspn(line->section + word, " \t");
	bool is_user = word == strlen("user") && !strncasecmp(line->section, "user", word);
	bool is_group = word == strlen("group") && !strncasecmp(line->section, "group", word);
	parse->rule = (struct rule){.kind = is_user ? RULE_USER : is_group ? RULE_GROUP : RULE_EVERYONE};
	parse->place = strcasecmp(line->section, "daemon") ? IN_RULE : IN_DAEMON;
	if (parse->place == IN_DAEMON || !strcasecmp(line->section, "everyone"))
		return 0;
	if (!(is_user || is_group) || !*name)
		return refuse(refusal, BAD_SPEC,
		              "unknown section [%.60s]; write [daemon], [everyone], [user NAME] or [group NAME]",
		              line->section);
	if (!find_id(parse->rule.kind, name, &parse->rule.id)) {
		log_message(LOG_WARNING, "%s:%d: there is no %s '%s', so this section grants nothing", line->path, line->number,
		            is_user ? "user" : "group", name);
		parse->place = IN_RULE_FOR_NOBODY;
	}
	return 0;
}

static int take_grants(struct parse *parse, const struct config_line *line, struct refusal *refusal) {
	if (strcasecmp(line->key, "allow") != 0)
		return refuse(refusal, BAD_SPEC, "unknown key '%.60s'; [%.60s] takes only 'allow'", line->key, line->section);
	struct rule rule = parse->rule;
	for (const char *at = line->value; *(at += strspn(at, " \t,")); at += strcspn(at, " \t,")) {
		char word[64];
		unsigned grants;
		snprintf(word, sizeof(word), "%.*s", (int)strcspn(at, " \t,"), at);
		if (grant_parse(word, &grants) < 0)
			return refuse(
				refusal, BAD_SPEC,
				"unknown grant '%s'; the grants are own-tasks, own-cgroups, kernel, cpus, any-task, apportioned "
				"and direct, or all, or none",
				word);
		rule.grants |= grants;
	}
	if (parse->place == IN_RULE_FOR_NOBODY)
		return 0;
	if (find_rule(&parse->config->policy, rule.kind, rule.id))
		return refuse(refusal, BAD_SPEC, "[%.60s] already has an 'allow'; put all its grants on one line",
		              line->section);
	return policy_add_rule(&parse->config->policy, rule, refusal);
}

static int take_daemon_key(struct parse *parse, const struct config_line *line, struct refusal *refusal) {
	for (enum config_key key = 0; key < N_KEYS; key++) {
		if (strcasecmp(line->key, config_key_name(key)) != 0)
			continue;
		if (parse->has_key[key])
			return refuse(refusal, BAD_SPEC, "%s is set twice; remove one", config_key_name(key));
		if (key < KEY_BACKEND && line->value[0] != '/')
			return refuse(refusal, BAD_SPEC, "%s must be an absolute path, without quotes, not '%.60s'", key_names[key],
			              line->value);
		parse->has_key[key] = true;
		return set_key(parse->config, key, line->value, refusal);
	}
	return refuse(refusal, BAD_SPEC, "unknown key '%.60s' in [daemon]; 'cpcd --help' lists the keys", line->key);
}

static int take_line(void *context, const struct config_line *line, struct refusal *refusal) {
	struct parse *parse = context;
	if (!line->key)
		return take_section(parse, line, refusal);
	if (parse->place == IN_NO_SECTION)
		return refuse(refusal, BAD_SPEC, "'%.60s' is in no section; put a line such as [daemon] above it", line->key);
	return parse->place == IN_DAEMON ? take_daemon_key(parse, line, refusal) : take_grants(parse, line, refusal);
}

static int add_default_rules(struct policy *policy, struct refusal *refusal) {
	int r = 0;
	unsigned gid;
	if (!find_rule(policy, RULE_EVERYONE, 0))
		r = policy_add_rule(policy, (struct rule){RULE_EVERYONE, 0, GRANT_OWN_TASKS}, refusal);
	if (r == 0 && find_id(RULE_GROUP, DEFAULT_GROUP, &gid) && !find_rule(policy, RULE_GROUP, gid))
		r = policy_add_rule(policy, (struct rule){RULE_GROUP, gid, ALL_GRANTS}, refusal);
	return r;
}

int config_read(FILE *file, const struct config_source *source, struct config *config, struct refusal *refusal) {
	*config = (struct config){.backend = PCBE_AUTO};
	for (enum quota_kind kind = 0; kind < N_QUOTAS; kind++)
		config->limits[kind] = quota_default(kind);
	int r = 0;
	for (enum config_key key = 0; r == 0 && key < KEY_BACKEND; key++)
		r = set_key(config, key, default_paths[key], refusal);
	if (r == 0 && file)
		r = config_file_read(file, source->path, take_line, &(struct parse){.config = config}, refusal);
	for (enum config_key key = 0; r == 0 && key < N_KEYS; key++)
		if (source->flags[key])
			r = set_key(config, key, source->flags[key], refusal);
	return r == 0 && source->path ? add_default_rules(&config->policy, refusal) : r;
}

int config_load(const struct config_source *source, struct config *config, struct refusal *refusal) {
	*config = (struct config){0};
	FILE *file = source->path ? fopen(source->path, "re") : NULL;
	if (source->path && !file && !(errno == ENOENT && source->may_be_absent))
		return refuse(refusal, BAD_SPEC, "cannot read %.300s: %s", source->path, strerror(errno));
	int r = config_read(file, source, config, refusal);
	if (file)
		fclose(file);
	return r;
}

void config_clear(struct config *config) {
	for (size_t i = 0; i < ARRAY_SIZE(config->paths); i++)
		free(config->paths[i]);
	free(config->policy.rules);
	*config = (struct config){0};
}

static void print_rule(const struct rule *rule, FILE *out) {
	const struct passwd *user = rule->kind == RULE_USER ? getpwuid(rule->id) : NULL;
	const struct group *group = rule->kind == RULE_GROUP ? getgrgid(rule->id) : NULL;
	const char *kind = rule->kind == RULE_USER ? "user" : "group";
	if (rule->kind == RULE_EVERYONE)
		fprintf(out, "\n[everyone]\nallow =");
	else if (user || group)
		fprintf(out, "\n[%s %s]\nallow =", kind, user ? user->pw_name : group->gr_name);
	else
		fprintf(out, "\n[%s %u]\nallow =", kind, rule->id);
	FOR_EACH_BIT (grant, rule->grants)
		fprintf(out, " %s", grant_name(1U << grant));
	fputs(rule->grants ? "\n" : " none\n", out);
}

static void print_reserve(const struct reserve *reserve, FILE *out) {
	fprintf(out, "reserve = %u", reserve->n_pics);
	if (cpu_list_count(&reserve->cpus)) {
		char *cpus = cpu_list_format(&reserve->cpus);
		fprintf(out, "@%s", cpus ? cpus : "(out of memory)");
		free(cpus);
	}
	fputc('\n', out);
}

void config_print(const struct config *config, FILE *out) {
	fprintf(out, "[daemon]\n");
	for (enum config_key key = 0; key < KEY_BACKEND; key++)
		fprintf(out, "%s = %s\n", key_names[key], config->paths[key]);
	fprintf(out, "backend = %s\n", backend_names[config->backend]);
	print_reserve(&config->reserve, out);
	for (enum quota_kind kind = 0; kind < N_QUOTAS; kind++)
		fprintf(out, "%s = %" PRIu64 "\n", quota_name(kind), config->limits[kind]);
	for (size_t i = 0; i < config->policy.n_rules; i++)
		print_rule(&config->policy.rules[i], out);
}

const char *config_needs_restart(const struct config *running, const struct config *loaded) {
	for (enum config_key key = 0; key < KEY_BACKEND; key++)
		if (strcmp(running->paths[key], loaded->paths[key]) != 0)
			return key_names[key];
	if (running->backend != loaded->backend)
		return key_names[KEY_BACKEND];
	bool same_reserve = running->reserve.n_pics == loaded->reserve.n_pics &&
	                    !memcmp(&running->reserve.cpus, &loaded->reserve.cpus, sizeof(loaded->reserve.cpus));
	return same_reserve ? NULL : key_names[KEY_RESERVE];
}
