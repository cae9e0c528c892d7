/* Chooses the back end, and puts the machine's PMUs and its catalogue together. */
#pragma once

#include "pcbe/note.h"

/* Fails only if the back end that was asked for by name cannot be had. */
int pcbe_open(const struct pcbe_config *config, struct pcbe **out, struct refusal *refusal);

/* Stops any PIC that is still ours. Accepts NULL. */
void pcbe_close(struct pcbe *pcbe);
