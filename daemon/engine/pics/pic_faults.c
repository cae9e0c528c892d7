#include "daemon/engine/pics/pic_faults.h"

#include <stdarg.h>
#include <stdio.h>

static const struct {
	const char *topic;
	const char *fix;
} kinds[N_TROUBLES] = {
	[TROUBLE_PIC_TAKEN] =
		{"pic-taken", "stop other users of the counters, such as perf or likwid, or leave them PICs with 'reserve'"},
	[TROUBLE_PIC_STOPPED] = {"pic-stopped", "cpcd has moved to another PIC, or started it again; if this recurs, stop "
                                            "other users of the counters, or use the perf back end"},
	[TROUBLE_DEVICE] = {"device-fault", "cpcd keeps trying, and counts again once the cause is gone"},
};

void troubles_note(struct troubles *troubles, enum trouble_kind kind, const char *format, ...) {
	va_list arguments;
	va_start(arguments, format);
	pthread_mutex_lock(&troubles->lock);
	troubles->latest[kind].time_ns = monotonic_ns();
	vsnprintf(troubles->latest[kind].text, sizeof(troubles->latest[kind].text), format, arguments);
	pthread_mutex_unlock(&troubles->lock);
	va_end(arguments);
}

bool troubles_describe(struct troubles *troubles, enum trouble_kind kind, struct pcbe_note *note) {
	pthread_mutex_lock(&troubles->lock);
	uint64_t time_ns = troubles->latest[kind].time_ns;
	note_fill(note, kinds[kind].topic, kinds[kind].fix, "%ju s ago, %s",
	          (uintmax_t)((monotonic_ns() - time_ns) / NS_PER_S), troubles->latest[kind].text);
	pthread_mutex_unlock(&troubles->lock);
	return time_ns;
}
