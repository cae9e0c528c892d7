#include "client/cpcctl/stat/counting.h"

#include <string.h>

#include "client/cpcctl/message.h"
#include "client/libcpcd/call.h"

/* What becomes a line of a results: the target, a cgroup, or a row of their breakdown. */
struct part {
	size_t cgroup; /* its index in the target, or 0 */
	struct subject subject;
	char *command;
	struct cpcd_buf *latest;   /* since the bind */
	struct cpcd_buf *baseline; /* `latest` at the start of the run */
	struct cpcd_buf *reported; /* and at the end of the previous interval */
};

struct counting {
	const struct target *target;
	const struct cpcd_set *set;
	size_t n_requests, n_bindings;
	struct cpcd_binding **bindings;
	struct cpcd_buf *scratch;
	struct part *parts; /* in the order of compare_parts() */
	size_t n_parts;
	enum cpcd_ending *endings; /* for each cgroup, or for the target: why counting ended early */
	bool has_ended;
	uint64_t causes; /* of this run's losses */
	uint64_t sample_time_ns;
};

static void zero_buf(struct cpcd_buf *buf) {
	cpcd_buf_sub(buf, buf, buf);
}

static void copy_buf(struct cpcd_buf *to, const struct cpcd_buf *from) {
	zero_buf(to);
	cpcd_buf_add(to, to, from);
}

struct counting *counting_new(const struct target *target, const struct cpcd_set *set) {
	size_t n_bindings = set ? target_n_bindings(target) : 0;
	struct counting *counting = must(malloc(sizeof(*counting)));
	*counting = (struct counting){
		.target = target,
		.set = set,
		.n_requests = set ? cpcd_set_size(set) : 0,
		.n_bindings = n_bindings,
		.bindings = NEW_ARRAY(struct cpcd_binding *, n_bindings),
		.endings = NEW_ARRAY(enum cpcd_ending, n_bindings),
		.scratch = set ? new_buf(set) : NULL,
	};
	return counting;
}

void counting_free(struct counting *counting) {
	if (!counting)
		return;
	for (size_t i = 0; i < counting->n_bindings; i++)
		cpcd_release(counting->bindings[i]);
	for (size_t i = 0; i < counting->n_parts; i++) {
		free(counting->parts[i].command);
		cpcd_buf_free(counting->parts[i].latest);
		cpcd_buf_free(counting->parts[i].baseline);
		cpcd_buf_free(counting->parts[i].reported);
	}
	free(counting->parts);
	cpcd_buf_free(counting->scratch);
	free(counting->bindings);
	free(counting->endings);
	free(counting);
}

int counting_bind(struct counting *counting, struct cpcd_client *client, bool dry_run) {
	for (size_t i = 0; i < counting->n_bindings; i++) {
		int r = target_bind(counting->target, i, client, counting->set, dry_run, &counting->bindings[i]);
		if (r < 0)
			return r;
	}
	return 0;
}

const struct cpcd_binding *counting_first_binding(const struct counting *counting) {
	return counting->bindings[0];
}

int counting_switch(struct counting *counting, bool on) {
	int r = 0;
	for (size_t i = 0; i < counting->n_bindings && r == 0; i++)
		r = checked((on ? cpcd_enable : cpcd_disable)(counting->bindings[i]));
	return r;
}

static int compare_parts(const struct part *a, const struct part *b) {
	const uint64_t left[] = {a->cgroup, a->subject.kind, (uint64_t)a->subject.pid, a->subject.id};
	const uint64_t right[] = {b->cgroup, b->subject.kind, (uint64_t)b->subject.pid, b->subject.id};
	for (size_t i = 0; i < ARRAY_SIZE(left); i++)
		if (left[i] != right[i])
			return left[i] < right[i] ? -1 : 1;
	return 0;
}

static struct part *find_or_add_part(struct counting *counting, struct part key) {
	size_t first = 0;
	for (size_t end = counting->n_parts; first < end;) {
		size_t middle = (first + end) / 2;
		int order = compare_parts(&counting->parts[middle], &key);
		if (order == 0)
			return &counting->parts[middle];
		if (order < 0)
			first = middle + 1;
		else
			end = middle;
	}
	(void)APPEND(counting->parts, counting->n_parts);
	struct part *part = &counting->parts[first];
	memmove(part + 1, part, (counting->n_parts - 1 - first) * sizeof(*part));
	*part = key;
	part->subject.cgroup = counting->target->n_cgroups ? counting->target->cgroups[key.cgroup] : NULL;
	part->latest = new_buf(counting->set);
	part->baseline = new_buf(counting->set);
	part->reported = new_buf(counting->set);
	return part;
}

static int add_row(struct counting *counting, size_t cgroup, const struct cpcd_buf *row) {
	struct subject subject = {.kind = SUBJECT_CPU, .id = cpcd_row_id(row)};
	if (cpcd_row_is_rest(row))
		subject = (struct subject){.kind = SUBJECT_REST};
	else if (counting->target->domains)
		subject = domains_subject(counting->target->domains, (unsigned)cpcd_row_id(row));
	else if (counting->target->breakdown == CPCD_BIND_BY_THREAD)
		subject = (struct subject){.kind = SUBJECT_THREAD, .id = cpcd_row_id(row), .pid = cpcd_row_pid(row)};
	struct part *part = find_or_add_part(counting, (struct part){.cgroup = cgroup, .subject = subject});
	if (subject.kind == SUBJECT_THREAD && (!part->command || *cpcd_row_name(row))) {
		free(part->command);
		part->subject.command = part->command = must(strdup(cpcd_row_name(row)));
	}
	return checked(cpcd_buf_add(part->latest, part->latest, row));
}

/* A binding's own readings are since the bind, and those of its rows are since its previous sample. */
static int sample_binding(struct counting *counting, size_t index) {
	struct cpcd_buf *sample = counting->scratch;
	int r = checked(cpcd_sample(counting->bindings[index], sample));
	if (r < 0)
		return r;
	counting->sample_time_ns = cpcd_buf_time_ns(sample);
	counting->causes |= binding_take_causes(counting->bindings[index]);
	size_t cgroup = counting->target->n_cgroups ? index : 0;
	enum cpcd_ending ended = cpcd_buf_ended(sample);
	counting->has_ended &= ended != CPCD_NOT_ENDED;
	if (ended != CPCD_NOT_ENDED && ended != CPCD_ENDED_EXITED)
		counting->endings[cgroup] = ended;
	if (counting->target->breakdown) {
		for (size_t i = 0; i < cpcd_buf_rows(sample) && r == 0; i++)
			r = add_row(counting, cgroup, cpcd_buf_row(sample, i));
		return r;
	}
	struct part *part = find_or_add_part(counting, (struct part){.cgroup = cgroup});
	if (index == cgroup)
		zero_buf(part->latest);
	return checked(cpcd_buf_add(part->latest, part->latest, sample));
}

int counting_sample(struct counting *counting) {
	int r = 0;
	counting->has_ended = counting->n_bindings > 0;
	counting->sample_time_ns = monotonic_ns();
	for (size_t i = 0; i < counting->n_bindings && r == 0; i++)
		r = sample_binding(counting, i);
	return r;
}

uint64_t counting_sample_time(const struct counting *counting) {
	return counting->sample_time_ns;
}

void counting_set_baseline(struct counting *counting) {
	counting->causes = 0;
	for (size_t i = 0; i < counting->n_parts; i++) {
		copy_buf(counting->parts[i].baseline, counting->parts[i].latest);
		copy_buf(counting->parts[i].reported, counting->parts[i].latest);
	}
}

bool counting_has_ended(const struct counting *counting) {
	return counting->has_ended;
}

uint64_t counting_causes(const struct counting *counting) {
	return counting->causes;
}

static char *explain_part(struct counting *counting, const struct part *part) {
	size_t first = 0, n_waiting = 0;
	cpcd_buf_sub(counting->scratch, part->latest, part->baseline);
	for (size_t request = counting->n_requests; request--;) {
		if (cpcd_buf_state(counting->scratch, request) == CPCD_STATE_WAITING) {
			first = request;
			n_waiting++;
		}
	}
	/* An older daemon does not know the call. */
	Cpcd__Reply *reply;
	if (!n_waiting || binding_explain(counting->bindings[part->cgroup], &reply) < 0)
		return NULL;
	char *note = NULL;
	append_text(&note, "", "no count for %s", cpcd_set_request(counting->set, first));
	if (n_waiting > 1)
		append_text(&note, " ", "and %zu more", n_waiting - 1);
	const char *cause = cpcd_buf_cause(counting->scratch, first);
	if (cause)
		append_text(&note, ": ", "it may have been lost (%s)", cause);
	if (*reply->note->cause)
		append_text(&note, cause ? ", and " : ": ", "%s; %s", reply->note->cause, reply->note->fix);
	else if (!cause)
		append_text(&note, ": ", "the time was spent on a CPU that was offline, or its count was lost");
	reply_free(reply);
	return note;
}

char *counting_explain_waiting(struct counting *counting) {
	char *note = NULL;
	for (size_t i = 0; !note && i < counting->n_parts; i++)
		note = explain_part(counting, &counting->parts[i]);
	return note;
}

/* Threads come and go, so one that did not run has no line. Nor has a rest that holds nothing. */
static bool is_shown(const struct counting *counting, enum subject_kind kind, const struct cpcd_buf *counts) {
	bool shown = kind != SUBJECT_THREAD && kind != SUBJECT_REST;
	for (size_t i = 0; i < counting->n_requests; i++)
		shown |= cpcd_buf_count(counts, i) || cpcd_buf_state(counts, i) != CPCD_STATE_EXACT ||
		         (cpcd_buf_enabled_ns(counts, i) && kind != SUBJECT_REST);
	return shown;
}

void counting_take(struct counting *counting, bool of_interval, const size_t *columns, size_t n_columns,
                   struct results *results) {
	bool is_first = !results->n_lines;
	for (size_t i = 0; i < counting->n_parts; i++) {
		struct part *part = &counting->parts[i];
		cpcd_buf_sub(counting->scratch, part->latest, of_interval ? part->reported : part->baseline);
		copy_buf(part->reported, part->latest);
		if (!is_shown(counting, part->subject.kind, counting->scratch))
			continue;
		struct line *line =
			is_first ? results_add_line(results, &part->subject) : results_line_of(results, &part->subject, i);
		if (counting->endings[part->cgroup])
			line->subject.ended = counting->endings[part->cgroup];
		for (size_t request = 0; request < n_columns; request++)
			line->measurements[columns[request]] = measurement_of(counting->scratch, request);
	}
}
