#include "client/cpcctl/output/omissions.h"

#include <string.h>

#include "proto/util/must.h"

struct omission {
	const char *opening;
	char *names, *cause;
};

static const char *without_name(const char *cause, const char *name) {
	const char *at = cause + (*cause == '\'');
	if (strncmp(at, name, strlen(name)) != 0 || !strchr("':", at[strlen(name)]))
		return cause;
	at += strlen(name);
	return at + strspn(at, "': ");
}

void omissions_add(struct omissions *omissions, const char *name, const char *cause) {
	omissions_add_as(omissions, "left out", name, cause);
}

void omissions_add_as(struct omissions *omissions, const char *opening, const char *name, const char *cause) {
	cause = without_name(cause, name);
	size_t index = 0;
	while (index < omissions->n_causes && strcmp(omissions->by_cause[index].cause, cause) != 0)
		index++;
	if (index == omissions->n_causes)
		*APPEND(omissions->by_cause, omissions->n_causes) = (struct omission){opening, NULL, must(strdup(cause))};
	append_text(&omissions->by_cause[index].names, ", ", "%s", name);
}

void omissions_clear(struct omissions *omissions) {
	for (size_t i = 0; i < omissions->n_causes; i++) {
		free(omissions->by_cause[i].names);
		free(omissions->by_cause[i].cause);
	}
	free(omissions->by_cause);
	*omissions = (struct omissions){0};
}

char *omissions_note(const struct omissions *omissions, size_t index) {
	char *note = NULL;
	const struct omission *omission = &omissions->by_cause[index];
	append_text(&note, "", "%s %s: %s", omission->opening, omission->names, omission->cause);
	return note;
}
