/*
 * Makes up for the time that a breakdown's rows spent off a PIC. A row may have been on one too briefly to have a rate,
 * or not at all. The rate then rests on its earlier rows, on its process's other brief threads, or on all brief rows.
 */
#pragma once

#include "daemon/engine/sample.h"

struct row_rates;

/* Scales the sample's rows. `*place` starts as NULL, and is for free(). */
int row_rates_scale(struct row_rates **place, struct sample *sample, bool by_thread);
