/* One CPU's control registers for the length of one operation: each is read once at most, and no field is written
 * before the record says so. */
#pragma once

#include "pcbe/models/layout.h"
#include "pcbe/msr/record.h"

/* The general PICs' selects, the extra registers, and the fixed and global controls. */
#define CONTROL_REGISTERS_MAX (FIXED_PIC_BASE + EXTRA_LIMIT + 2)

/* After the first failure, reads give 0 and nothing is written or recorded, so that a caller checks once. */
struct registers {
	const struct devices *devices;
	struct fault fault; /* `cpu` is always set, and `error` is 0 while all is well */
	size_t n_known;
	struct {
		uint32_t address;
		uint64_t value;
	} known[CONTROL_REGISTERS_MAX];
};

static inline struct registers registers_of(const struct devices *devices, unsigned cpu) {
	return (struct registers){.devices = devices, .fault.cpu = cpu};
}

/* The field's bits, in place. An empty field needs no access. */
uint64_t registers_get(struct registers *registers, struct register_field field);

/* Changes the field alone, and only if it differs. */
void registers_put(struct registers *registers, struct register_field field, uint64_t value);

bool registers_hold_claim(struct registers *registers, struct register_field field, const struct field_claim *claim);

/* Records a value as ours, and writes it. */
void registers_claim(struct registers *registers, struct register_field field, struct field_claim *claim,
                     uint64_t value);

/* Clears the field if it still holds our value, and gives up the claim. */
void registers_release(struct registers *registers, struct register_field field, struct field_claim *claim);

static inline bool claim_stands(const struct field_claim *claim) {
	return claim->held || claim->next;
}

static inline void claim_drop(struct field_claim *claim) {
	claim->held = 0;
	claim->next = 0;
}
