#include "client/cpcctl/default_set.h"

#include <assert.h>
#include <string.h>

#include "client/cpcctl/connection.h"
#include "client/cpcctl/message.h"

static void add_events(struct default_set *defaults, const char *const *events) {
	for (; *events; events++) {
		assert(defaults->n_events < ARRAY_SIZE(defaults->events));
		defaults->events[defaults->n_events++] = *events;
	}
}

void default_set_init(struct default_set *defaults, const Cpcd__Description *description, const char *const *software,
                      const char *const *hardware) {
	*defaults = (struct default_set){0};
	add_events(defaults, software);
	if (has_core_pmu(description))
		add_events(defaults, hardware);
	else
		for (; *hardware; hardware++)
			omissions_add(&defaults->left_out, *hardware, NO_HARDWARE_COUNTERS);
}

void default_set_clear(struct default_set *defaults) {
	omissions_clear(&defaults->left_out);
	*defaults = (struct default_set){0};
}

int default_set_build(const struct default_set *defaults, struct cpcd_set **set) {
	char *spec = NULL;
	for (size_t i = 0; i < defaults->n_events; i++)
		append_text(&spec, ",", "%s", defaults->events[i]);
	cpcd_set_free(*set);
	*set = NULL;
	int r = checked(cpcd_set_new(spec, set));
	free(spec);
	return r;
}

size_t refused_request(void) {
	int code = cpcd_last_error_code();
	bool is_about_event =
		code != CPCD__CODE__NO_SUCH_TARGET && code != CPCD__CODE__OVER_QUOTA && code != CPCD__CODE__OUT_OF_RESOURCES;
	return is_about_event ? (size_t)cpcd_last_error_request() : SIZE_MAX;
}

bool default_set_drop_refused(struct default_set *defaults) {
	size_t request = refused_request();
	if (request >= defaults->n_events || defaults->n_events == 1)
		return false;
	omissions_add(&defaults->left_out, defaults->events[request], cpcd_last_error());
	defaults->n_events--;
	memmove(&defaults->events[request], &defaults->events[request + 1],
	        (defaults->n_events - request) * sizeof(defaults->events[0]));
	return true;
}
