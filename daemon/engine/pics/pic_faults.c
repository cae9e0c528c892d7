#include "daemon/engine/pics/pic_faults.h"

#include <stdarg.h>
#include <stdio.h>

static const struct {
	const char *topic;
	const char *fix;
} kinds[N_PIC_FAULTS] = {
	[PIC_FAULT_TAKEN] = {"pic-taken",
                         "stop other users of the counters, such as perf or likwid, or leave them PICs with 'reserve'"},
	[PIC_FAULT_STOPPED] = {"pic-stopped", "cpcd has moved to another PIC, or started it again; if this recurs, stop "
                                          "other users of the counters, or use the perf back end"},
	[PIC_FAULT_DEVICE] = {"device-fault", "cpcd keeps trying, and counts again once the cause is gone"},
};

void pic_faults_note(struct pic_faults *pic_faults, enum pic_fault_kind kind, const char *format, ...) {
	va_list arguments;
	va_start(arguments, format);
	pthread_mutex_lock(&pic_faults->lock);
	pic_faults->latest[kind].time_ns = monotonic_ns();
	vsnprintf(pic_faults->latest[kind].text, sizeof(pic_faults->latest[kind].text), format, arguments);
	pthread_mutex_unlock(&pic_faults->lock);
	va_end(arguments);
}

bool pic_faults_describe(struct pic_faults *pic_faults, enum pic_fault_kind kind, struct pcbe_note *note) {
	pthread_mutex_lock(&pic_faults->lock);
	uint64_t time_ns = pic_faults->latest[kind].time_ns;
	note_fill(note, kinds[kind].topic, kinds[kind].fix, "%ju s ago, %s",
	          (uintmax_t)((monotonic_ns() - time_ns) / NS_PER_S), pic_faults->latest[kind].text);
	pthread_mutex_unlock(&pic_faults->lock);
	return time_ns;
}
