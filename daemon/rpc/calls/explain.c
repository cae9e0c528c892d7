/* The explain call: what has kept a binding off the PICs, and who holds them. */
#include <stdio.h>
#include <string.h>

#include "daemon/engine/native/native.h"
#include "daemon/rpc/calls/calls.h"

/* Names that do not fit are cut off, and the rest of the sentence stays. */
#define NAMES_SIZE 200

static size_t find_worst_request(const struct binding *binding) {
	size_t worst = 0;
	for (size_t i = 1; i < binding->n_requests; i++)
		if (tally_coverage(&binding->sample.totals[i], 1) < tally_coverage(&binding->sample.totals[worst], 1))
			worst = i;
	return worst;
}

static bool is_rival(const struct binding *binding, const struct pmu *pmu, const struct binding *other) {
	/* The kernel switches a task's counters with the task. */
	if (other == binding || !other->is_enabled ||
	    (!pmu_is_programmed(pmu) && target_is_task(&binding->target) && target_is_task(&other->target) &&
	     !other->uses_bpf && binding->target.task.pid != other->target.task.pid))
		return false;
	for (size_t i = 0; i < other->n_requests; i++)
		for (size_t j = 0; j < other->requests[i].resolution.n_encodings; j++)
			if (other->requests[i].resolution.encodings[j].pmu == pmu)
				return true;
	return false;
}

static bool has_rival(const struct binding *binding, const struct pmu *pmu, const struct connection *connection) {
	const struct client_binding *client_binding;
	LIST_FOREACH (client_binding, &connection->client_bindings, link)
		if (is_rival(binding, pmu, client_binding->binding))
			return true;
	return false;
}

static void add_item(char *list, size_t size, const char *separator, const char *item) {
	size_t length = strlen(list);
	snprintf(list + length, size - length, "%s%s", length ? separator : "", item);
}

/* Gives whether there are any. */
static bool list_rivals(const struct connection *viewer, const struct binding *binding, const struct pmu *pmu,
                        char *list, size_t size) {
	char names[NAMES_SIZE] = "";
	bool has_hidden = false;
	const struct connection *connection;
	TAILQ_FOREACH (connection, &viewer->server->connections, link) {
		if (!has_rival(binding, pmu, connection))
			continue;
		if (!connection_may_see(viewer, connection))
			has_hidden = true;
		else if (!strstr(names, connection->caller.command))
			add_item(names, sizeof(names), ", ", connection->caller.command);
	}
	make_printable(names);
	if (*names)
		add_item(list, size, ", ", names);
	if (has_hidden)
		add_item(list, size, ", ", "other users of cpcd (such as cpcd-exporter; root sees them in 'cpcctl status')");
	return *names || has_hidden;
}

static void explain_request(const struct connection *connection, const struct binding *binding, size_t request,
                            struct pcbe_note *note) {
	const struct pmu *pmu = binding->requests[request].resolution.encodings[0].pmu;
	struct obstacles obstacles = binding_find_obstacles(binding, request);
	if (obstacles.device) {
		pic_faults_describe(&binding->engine->banks->faults, PIC_FAULT_DEVICE, note);
		return;
	}
	char holders[sizeof(note->cause)] = "", fix[sizeof(note->fix)] = "";
	if (obstacles.own_groups)
		add_item(holders, sizeof(holders), ", ", "the set's other events");
	bool takes_turns = list_rivals(connection, binding, pmu, holders, sizeof(holders)) || obstacles.own_groups;
	if (obstacles.watchdog)
		add_item(holders, sizeof(holders), ", ", "the NMI watchdog");
	/* Among cpcd's clients, whatever is bound gets a turn in the end. */
	if (!takes_turns)
		add_item(holders, sizeof(holders), " and ", "a program outside cpcd, such as perf, or a client that has left");
	else if (!obstacles.own_groups)
		add_item(holders, sizeof(holders), ", ", "and perhaps a program outside cpcd, such as perf");
	add_item(fix, sizeof(fix), "",
	         obstacles.own_groups ? "count fewer events, or for longer"
	         : takes_turns        ? "count for longer, make the group smaller, or stop such a program"
	                              : "stop that program, or make the group smaller");
	note_fill(note, takes_turns ? "no-turn" : "no-free-pic", fix, "%s; the PICs were held by %s",
	          takes_turns ? "no turn came while the target ran" : "no PIC was free", holders);
}

void call_explain(struct connection *connection, const struct binding *binding) {
	size_t request = find_worst_request(binding);
	struct pcbe_note found = {0};
	if (tally_coverage(&binding->sample.totals[request], 1) < 1 &&
	    !pmu_needs_no_pic(binding->requests[request].resolution.encodings[0].pmu))
		explain_request(connection, binding, request, &found);
	Cpcd__Note note = CPCD__NOTE__INIT;
	note.topic = found.topic;
	note.cause = found.cause;
	note.fix = found.fix;
	connection_reply(connection, REPLY(NOTE, note, &note), NULL, 0);
}
