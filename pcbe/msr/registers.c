#include "pcbe/msr/registers.h"

#include <assert.h>

/* NULL after a failure. */
static uint64_t *look_up(struct registers *registers, uint32_t address) {
	struct fault *fault = &registers->fault;
	if (fault->error)
		return NULL;
	for (size_t i = 0; i < registers->n_known; i++)
		if (registers->known[i].address == address)
			return &registers->known[i].value;
	assert(registers->n_known < CONTROL_REGISTERS_MAX);
	registers->known[registers->n_known].address = address;
	uint64_t *value = &registers->known[registers->n_known++].value;
	*fault =
		(struct fault){devices_read(registers->devices, fault->cpu, address, value), FAULT_READ, fault->cpu, address};
	return fault->error ? NULL : value;
}

uint64_t registers_get(struct registers *registers, struct register_field field) {
	const uint64_t *value = field.mask ? look_up(registers, field.address) : NULL;
	return value ? *value & field.mask : 0;
}

void registers_put(struct registers *registers, struct register_field field, uint64_t value) {
	uint64_t *whole = field.mask ? look_up(registers, field.address) : NULL;
	if (!whole || (*whole & field.mask) == value)
		return;
	*whole = (*whole & ~field.mask) | (value & field.mask);
	unsigned cpu = registers->fault.cpu;
	registers->fault =
		(struct fault){devices_write(registers->devices, cpu, field.address, *whole), FAULT_WRITE, cpu, field.address};
}

bool registers_hold_claim(struct registers *registers, struct register_field field, const struct field_claim *claim) {
	uint64_t value = registers_get(registers, field);
	return value && (value == claim->held || value == claim->next);
}

void registers_claim(struct registers *registers, struct register_field field, struct field_claim *claim,
                     uint64_t value) {
	uint64_t held = registers_hold_claim(registers, field, claim) ? registers_get(registers, field) : 0;
	if (registers->fault.error)
		return;
	claim->held = held;
	claim->next = value;
	registers_put(registers, field, value);
	if (!registers->fault.error)
		claim->held = value;
}

void registers_release(struct registers *registers, struct register_field field, struct field_claim *claim) {
	if (registers_hold_claim(registers, field, claim))
		registers_put(registers, field, 0);
	if (!registers->fault.error)
		claim_drop(claim);
}
