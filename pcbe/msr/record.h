/*
 * The record of what cpcd has written to the registers, so that the next start can undo it after a kill -9.
 *
 * It is a file in the state directory, named for the device root, and mapped into memory: a store costs no system
 * call, and outlives the process. It need not outlive the kernel, since the registers do not. The file is a header and
 * then an entry for each PMU and CPU, in the machine's byte order.
 */
#pragma once

#include "pcbe/msr/devices.h"
#include "pcbe/note.h"

#define RECORD_MAGIC "cpcdpics"
#define RECORD_VERSION 1

struct record_header {
	char magic[8];
	uint32_t version;
	uint32_t n_entries;
	char boot_id[40]; /* a record of another boot or processor is void */
	char processor[64];
};

/*
 * A field is ours while it holds one of these values, other than 0. `next` is stored before the register is written,
 * and `held` after, so that one of the two is right whenever the daemon dies.
 */
struct field_claim {
	volatile uint64_t held;
	volatile uint64_t next;
};

/* It holds no address: what is cleaned up is only ever what the PMU's model names. */
struct record_entry {
	char pmu[20];
	uint32_t cpu;
	volatile uint64_t gates; /* the gate bits that we found clear and may have set */
	struct field_claim pics[PIC_LIMIT];
	struct field_claim extras[EXTRA_LIMIT];
};

struct record;

/*
 * Makes a record that keeps the claims of the one that it replaces, also those of a CPU that is offline now. If that
 * one cannot be understood, `pcbe` gets a note. A failure fills in `note`.
 */
int record_open(const char *state_dir, const struct devices *devices, struct pcbe *pcbe, struct record **out,
                struct pcbe_note *note);

/* For each PMU in turn, an entry for each CPU of the devices. */
struct record_entry *record_entries(const struct record *record);

/* Removes the file unless a claim is left. Accepts NULL. */
void record_close(struct record *record);
