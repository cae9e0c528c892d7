/* What has gone wrong with the PICs since the daemon started, for `cpcctl info`. For any thread. */
#pragma once

#include <pthread.h>

#include "pcbe/note.h"

enum pic_fault_kind {
	PIC_FAULT_TAKEN,
	PIC_FAULT_STOPPED,
	PIC_FAULT_DEVICE,
	N_PIC_FAULTS,
};

/* Starts zeroed but for its lock. */
struct pic_faults {
	pthread_mutex_t lock;
	struct {
		uint64_t time_ns; /* 0: never */
		char text[400];
	} latest[N_PIC_FAULTS];
};

void pic_faults_note(struct pic_faults *pic_faults, enum pic_fault_kind kind, const char *format, ...) PRINTF_LIKE(3);

/* The latest trouble of a kind, if there has been any. */
bool pic_faults_describe(struct pic_faults *pic_faults, enum pic_fault_kind kind, struct pcbe_note *note);
