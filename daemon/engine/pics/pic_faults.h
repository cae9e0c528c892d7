/* What has gone wrong with the PICs since the daemon started, for `cpcctl info`. For any thread. */
#pragma once

#include <pthread.h>

#include "pcbe/note.h"

enum trouble_kind {
	TROUBLE_PIC_TAKEN,
	TROUBLE_PIC_STOPPED,
	TROUBLE_DEVICE,
	N_TROUBLES,
};

/* Starts zeroed but for its lock. */
struct troubles {
	pthread_mutex_t lock;
	struct {
		uint64_t time_ns; /* 0: never */
		char text[400];
	} latest[N_TROUBLES];
};

void troubles_note(struct troubles *troubles, enum trouble_kind kind, const char *format, ...) PRINTF_LIKE(3);

/* The latest trouble of a kind, if there has been any. */
bool troubles_describe(struct troubles *troubles, enum trouble_kind kind, struct pcbe_note *note);
