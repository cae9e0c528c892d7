/* Writes what the collector knows as Prometheus metrics. cpcd-exporter(8) lists them. */
#pragma once

#include "client/exporter/collector.h"
#include "client/exporter/text.h"

/* A page is these two in a row. The first has what only a daemon that answers can give; NULL is one that is silent. */
void metrics_write_state(struct text *page, const struct collector *collector);
void metrics_write_totals(struct text *page, const struct collector *collector);
