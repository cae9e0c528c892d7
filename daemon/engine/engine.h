/* Sets up the ways to count, and takes them down. */
#pragma once

#include "daemon/engine/binding.h"
#include "daemon/engine/pics/pics.h"

int engine_new(const struct pcbe *pcbe, struct event_base *loop, const struct reserve *reserve, struct engine **out);

/* It must have no bindings. */
void engine_free(struct engine *engine);

/* Makes the next binds of this task's events quick, for a while. */
void engine_keep_alive(struct engine *engine, const struct binding *binding);

/* As in Description.cgroup_method. Also gives why BPF cannot be used, or NULL. */
const char *engine_cgroup_method(struct engine *engine, const char **why_not_bpf);
