
#include "client/cpcctl/encode/encode.h"
#include "client/cpcctl/encode/machine.h"

static int visit_event(const struct catalog *catalog, size_t index, const struct encode_visitor *visitor) {
	Cpcd__Event event;
	struct resolution resolution;
	struct refusal refusal;
	catalog_event(catalog, index, &event);
	if (catalog_resolve_listed(catalog, &event, CPCD__MODE__MODE_ALL, &resolution, &refusal) < 0)
		event.unavailable = refusal.text;
	resolution_clear(&resolution);
	return visitor->event(visitor->context, &event);
}

int encode_list(const char *cpuid, const char *event_tables, const struct encode_visitor *visitor,
                struct refusal *refusal) {
	struct encode_machine machine;
	int r = encode_machine_open(cpuid, event_tables, &machine, refusal);
	if (r < 0)
		return r;
	for (size_t i = 0; visitor->event && r >= 0 && i < catalog_n_events(machine.catalog); i++)
		r = visit_event(machine.catalog, i, visitor);
	for (size_t i = 0; visitor->metric && r >= 0 && i < catalog_n_metrics(machine.catalog); i++) {
		Cpcd__Metric metric;
		catalog_metric(machine.catalog, i, &metric);
		r = visitor->metric(visitor->context, &metric);
	}
	encode_machine_close(&machine);
	return r < 0 ? r : 0;
}
