#include "client/libcpcd/set.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "client/libcpcd/failure.h"

static int wrap_set(Cpcd__Set *wire, struct cpcd_set **out) {
	struct cpcd_set *set = wire ? calloc(1, sizeof(*set)) : NULL;
	if (!set) {
		set_free(wire);
		return fail_no_memory();
	}
	set->wire = wire;
	*out = set;
	return 0;
}

int cpcd_set_new(const char *spec, struct cpcd_set **out) {
	if (!spec || !out)
		return fail_null_argument();
	Cpcd__Set *wire;
	struct spec_notes notes = {0};
	int r = spec_parse_with_notes(spec, &wire, &notes, last_failure());
	if (r == 0 && (r = wrap_set(wire, out)) == 0)
		(*out)->notes = notes;
	else
		spec_notes_clear(&notes);
	return r;
}

int cpcd_set_new_empty(struct cpcd_set **out) {
	return out ? wrap_set(set_new(), out) : fail_null_argument();
}

void cpcd_set_free(struct cpcd_set *set) {
	if (!set)
		return;
	set_free(set->wire);
	spec_notes_clear(&set->notes);
	free(set);
}

size_t cpcd_set_size(const struct cpcd_set *set) {
	return set->wire->n_requests;
}

const char *cpcd_set_request(const struct cpcd_set *set, size_t index) {
	return index < cpcd_set_size(set) ? set->wire->requests[index]->text : NULL;
}

static struct spec_note note_of(const struct cpcd_set *set, size_t index) {
	return index < set->notes.n_requests ? set->notes.requests[index] : (struct spec_note){0};
}

const char *set_request_name(const struct cpcd_set *set, size_t index) {
	return note_of(set, index).name;
}

unsigned set_request_group(const struct cpcd_set *set, size_t index) {
	return set->wire->requests[index]->group;
}

bool set_request_has_mode(const struct cpcd_set *set, size_t index) {
	return set->wire->requests[index]->mode != CPCD__MODE__MODE_DEFAULT || note_of(set, index).name_has_mode;
}

char *set_select(const struct cpcd_set *set, const size_t *indexes, size_t n) {
	char *spec = NULL;
	size_t size;
	FILE *stream = open_memstream(&spec, &size);
	if (!stream)
		return NULL;
	for (size_t i = 0; i < n; i++) {
		unsigned group = set_request_group(set, indexes[i]);
		bool opens = group && (i == 0 || set_request_group(set, indexes[i - 1]) != group);
		bool closes = group && (i + 1 == n || set_request_group(set, indexes[i + 1]) != group);
		const char *modifiers = note_of(set, indexes[i]).group_modifiers;
		fprintf(stream, "%s%s%s", i ? "," : "", opens ? "{" : "", cpcd_set_request(set, indexes[i]));
		if (closes)
			fprintf(stream, "}%s%s", modifiers ? ":" : "", modifiers ? modifiers : "");
	}
	bool failed = ferror(stream);
	if (fclose(stream) == 0 && !failed)
		return spec;
	free(spec);
	return NULL;
}

int cpcd_set_add(struct cpcd_set *set, const char *event, enum cpcd_mode mode, unsigned group) {
	if (!set || !event)
		return fail_null_argument();
	if ((unsigned)mode > CPCD_MODE_ALL)
		return fail(EINVAL, "%d is not a mode; use one of enum cpcd_mode", (int)mode);
	if (!*event)
		return refuse(last_failure(), BAD_SPEC, "the name of an event is empty; 'cpcctl list' shows the names");
	if (cpcd_set_size(set) == SET_REQUESTS_MAX)
		return refuse(last_failure(), BAD_SPEC, "the set is full at %d requests; start another", SET_REQUESTS_MAX);
	Cpcd__Request *request = set_add_request(set->wire, "", event, event);
	if (!request)
		return fail_no_memory();
	request->mode = (Cpcd__Mode)mode;
	request->group = group;
	return 0;
}

static int check_index(const struct cpcd_set *set, size_t index) {
	if (!set)
		return fail(EINVAL, "the set is NULL; make one with cpcd_set_new()");
	return index < cpcd_set_size(set) ? 0 : fail_index(index, cpcd_set_size(set));
}

int cpcd_set_attribute(struct cpcd_set *set, size_t index, const char *name, uint64_t value) {
	int r = name ? check_index(set, index) : fail_null_argument();
	if (r < 0)
		return r;
	Cpcd__Request *request = set->wire->requests[index];
	for (size_t i = 0; i < request->n_attributes; i++) {
		if (strcmp(request->attributes[i]->name, name) == 0) {
			request->attributes[i]->value = value;
			request->attributes[i]->bare = false;
			return 0;
		}
	}
	if (request->n_attributes == REQUEST_ATTRIBUTES_MAX)
		return refuse(last_failure(), BAD_SPEC, "the request is full at %d attributes", REQUEST_ATTRIBUTES_MAX);
	return request_add_attribute(request, name, value) ? 0 : fail_no_memory();
}

int cpcd_set_preset(struct cpcd_set *set, size_t index, uint64_t preset) {
	int r = check_index(set, index);
	if (r == 0)
		set->presets[index] = preset;
	return r;
}

int cpcd_set_notify(struct cpcd_set *set, size_t index, int signal_number) {
	int r = check_index(set, index);
	if (r < 0)
		return r;
	if (signal_number < 0 || signal_number >= NSIG || signal_number == SIGKILL || signal_number == SIGSTOP)
		return fail(EINVAL, "%d is not a signal that a thread can handle", signal_number);
	if (set->notice_signal && set->notice_request != index)
		return refuse(last_failure(), CONFLICTING_REQS,
		              "request %zu already has overflow notice, and a set has one; bind a second set",
		              set->notice_request);
	set->notice_signal = signal_number;
	set->notice_request = index;
	return 0;
}
