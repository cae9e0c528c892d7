/* Requests that no spec can spell, as a client may send them. */
#include <criterion/criterion.h>
#include <string.h>

#include "pcbe/events/catalog.h"
#include "pcbe/events/sources/sysfs.h"
#include "pcbe/models/models.h"
#include "proto/spec.h"

/* The mode, interrupt and enable bits of a select. */
#define CONTROL_BITS (BIT(16) | BIT(17) | BIT(20) | BIT(22))

static struct pmu_list pmus;
static struct catalog *catalog;
static Cpcd__Set *set;
static struct resolution resolution;
static struct refusal refusal;

static void set_up(void) {
	struct catalog_config config = {.pmus = &pmus, .processor = "GenuineIntel-6-55-4"};
	cr_assert_eq(sysfs_find_pmus(NULL, &(struct cpu_list){.words = {1}}, true, &pmus), 0);
	cr_assert_eq(models_typical_pmus(config.processor, &pmus), 0);
	cr_assert_eq(catalog_new(&config, &catalog, &refusal), 0);
	set = set_new();
}

static void tear_down(void) {
	resolution_clear(&resolution);
	set_free(set);
	catalog_free(catalog);
	pmu_list_clear(&pmus);
}

static Cpcd__Code resolve(const Cpcd__Request *request) {
	resolution_clear(&resolution);
	int r = catalog_resolve(catalog, request, CPCD__MODE__MODE_USER, &resolution, &refusal);
	return r < 0 ? refusal.code : CPCD__CODE__CODE_NONE;
}

TestSuite(requests, .init = set_up, .fini = tear_down);

Test(requests, empty_and_overlong_names_are_refused) {
	static char name[60000];
	memset(name, 'a', sizeof(name) - 1);
	cr_expect_eq(resolve(set_add_request(set, "", "", "")), CPCD__CODE__INVALID_EVENT);
	cr_expect_eq(resolve(set_add_request(set, "", name, "")), CPCD__CODE__INVALID_EVENT);
	cr_expect_eq(resolve(set_add_request(set, name, "", "")), CPCD__CODE__INVALID_EVENT);
	Cpcd__Request *request = set_add_request(set, "cpu", "", "");
	request_add_attribute(request, name, 1)->bare = true;
	cr_expect_eq(resolve(request), CPCD__CODE__INVALID_ATTRIBUTE);
}

Test(requests, too_many_attributes_are_refused) {
	Cpcd__Request *request = set_add_request(set, "", "cycles", "");
	for (int i = 0; i <= REQUEST_ATTRIBUTES_MAX; i++)
		request_add_attribute(request, "inv", 1);
	cr_expect_eq(resolve(request), CPCD__CODE__INVALID_ATTRIBUTE);
}

Test(requests, an_unknown_mode_is_refused) {
	Cpcd__Request *request = set_add_request(set, "", "cycles", "");
	request->mode = (Cpcd__Mode)7;
	cr_expect_eq(resolve(request), CPCD__CODE__REQ_INVALID_FLAGS);
}

Test(requests, a_refusal_repeats_no_control_characters) {
	cr_expect_eq(resolve(set_add_request(set, "", "\033[2J%n\xff", "")), CPCD__CODE__INVALID_EVENT);
	cr_expect_not_null(strstr(refusal.text, "'?[2J%n?'"), "%s", refusal.text);
}

Test(requests, a_listed_name_resolves_whole) {
	cr_assert_eq(resolve(set_add_request(set, "", "cpu/cycles/", "")), CPCD__CODE__CODE_NONE);
	cr_expect_str_eq(resolution.event, "cycles");
}

Test(requests, an_index_past_the_end_gives_an_empty_entry) {
	Cpcd__Event event;
	Cpcd__Metric metric;
	catalog_event(catalog, catalog_n_events(catalog), &event);
	catalog_metric(catalog, catalog_n_metrics(catalog), &metric);
	cr_expect_str_empty(event.name);
	cr_expect_str_empty(metric.name);
}

static const char *pick(const char *const *words, size_t n_words) {
	return words[(size_t)random() % n_words];
}

Test(requests, no_request_sets_a_control_bit_and_canonical_names_mean_the_same) {
	static const char *const units[] = {"", "", "cpu", "CPU", "software", "cycles", "../cpu"};
	static const char *const events[] = {"", "", "cycles", "r1c2", "0x3c", "cs", "PAPI_tot_ins", "r5300c0", "//"};
	static const char *const names[] = {"event", "umask", "cmask", "inv", "any", "config", "config1", "picnum", "int"};
	unsigned n_accepted = 0;
	srandom(1);
	for (int round = 0; round < 5000; round++) {
		set_free(set);
		set = set_new();
		Cpcd__Request *request =
			set_add_request(set, pick(units, ARRAY_SIZE(units)), pick(events, ARRAY_SIZE(events)), "");
		for (long n = random() % 3; n > 0; n--)
			request_add_attribute(request, pick(names, ARRAY_SIZE(names)), (uint64_t)random() >> random() % 31);
		if (resolve(request) != CPCD__CODE__CODE_NONE)
			continue;
		n_accepted++;
		struct encoding first = resolution.encodings[0];
		cr_assert(!(first.config[0] & CONTROL_BITS), "%s", resolution.event);
		cr_assert_eq(!(first.config[0] & BIT(21)), !(first.flags & ENCODING_WIDE), "%s", resolution.event);
		set_free(set);
		cr_assert_eq(spec_parse(resolution.event, &set, &refusal), 0, "%s", refusal.text);
		cr_assert_eq(resolve(set->requests[0]), CPCD__CODE__CODE_NONE, "%s", refusal.text);
		cr_assert(encoding_equal(&first, &resolution.encodings[0]), "%s", resolution.event);
	}
	cr_expect_gt(n_accepted, 500);
}
