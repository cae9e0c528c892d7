/* Writes what the collector knows as Prometheus metrics. cpcd-exporter(8) lists them. */
#pragma once

#include "client/exporter/collector.h"
#include "client/exporter/text.h"

void metrics_write(struct text *page, const struct collector *collector);
