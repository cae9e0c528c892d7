#include "pcbe/note.h"

#include <stdarg.h>
#include <stdio.h>

void note_fill(struct pcbe_note *note, const char *topic, const char *fix, const char *format, ...) {
	snprintf(note->topic, sizeof(note->topic), "%s", topic);
	snprintf(note->fix, sizeof(note->fix), "%s", fix);
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(note->cause, sizeof(note->cause), format, arguments);
	va_end(arguments);
	make_printable(note->cause);
}

void note_add(struct pcbe *pcbe, const struct pcbe_note *note) {
	struct pcbe_note *added = ARRAY_APPEND(pcbe->notes, pcbe->n_notes);
	if (added)
		*added = *note;
}

static void note_add_cpus(struct pcbe *pcbe, const struct cpu_list *cpus, const char *topic, const char *fix,
                          const char *cause) {
	struct pcbe_note note;
	char *words = cpu_list_words(cpus);
	note_fill(&note, topic, fix, "%s: %s", cause, words ? words : "some CPUs");
	note_add(pcbe, &note);
	free(words);
}

void note_add_offline(struct pcbe *pcbe, const struct cpu_list *cpus, bool needs_restart) {
	note_add_cpus(
		pcbe, cpus, "cpu-offline",
		needs_restart
			? "to count there, run 'chcpu -e', then restart cpcd so that it learns their core type and domains"
			: "to count there, run 'chcpu -e'",
		"offline when cpcd started");
}

void note_add_unreachable(struct pcbe *pcbe, const struct cpu_list *cpus) {
	note_add_cpus(pcbe, cpus, "no-cpuid", "run 'modprobe cpuid', and restart cpcd",
	              "the core type and the domains are unknown where cpcd has no cpuid device and may not run");
}
