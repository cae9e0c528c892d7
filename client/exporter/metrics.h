/* Writes what the collector knows as Prometheus metrics. cpcd-exporter(8) lists them. */
#pragma once

#include "client/exporter/collector.h"
#include "client/exporter/text.h"

struct process_facts {
	uint64_t start_ns; /* in Unix time, like the next */
	uint64_t certificate_expiry_s;
	bool reload_has_failed;
};

/* A page is these three. The state is what only a daemon that answers can give; NULL is one that is silent. */
void metrics_write_process(struct text *page, const struct process_facts *facts);
void metrics_write_state(struct text *page, const struct collector *collector);
void metrics_write_totals(struct text *page, const struct collector *collector);
