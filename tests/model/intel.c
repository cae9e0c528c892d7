/* Intel's architectural counters, versions 4 to 6, with the off-core, off-module and front-end registers. */
#include <errno.h>
#include <string.h>

#include "tests/model/model.h"

#define SELECTS 0x186
#define COUNTERS 0xc1
#define FULL_WIDTH_COUNTERS 0x4c1
#define FIXED_COUNTERS 0x309
#define CAPABILITIES 0x345
#define FIXED_CONTROL 0x38d
#define GLOBAL_STATUS 0x38e
#define GLOBAL_CONTROL 0x38f
#define GLOBAL_STATUS_CLEAR 0x390
#define GLOBAL_IN_USE 0x392

/* From version 6 on, each PIC also has a block of four registers. Only the first eight keep their old addresses. */
#define V6_COUNTERS 0x1900
#define V6_SELECTS 0x1901
#define V6_FIXED_COUNTERS 0x1980
#define V6_SELECT_BITS (BIT(36) | UINT64_C(0xff) << 40)
#define OLD_GENERAL_PICS 8

#define FIXED_KERNEL 1u
#define FIXED_USER 2u
#define FIXED_ANY_THREAD 4u
#define FIXED_INTERRUPT 8u

#define FRONT_END_CODE 0xc6
#define LOAD_LATENCY_EVENT 0x01cd

static const uint32_t extra_addresses[EXTRA_COUNT] = {0x1a6, 0x1a7, 0x3f7, 0x3e0, 0x3e1, 0x3e2, 0x3e3};

/* Instructions, core cycles, reference cycles, top-down slots, and three shares of the slots. */
static const uint64_t fixed_events[] = {0x00c0, 0x003c, 0x0300, 0x0400, 0x0073, 0x019c, 0x02c2};

static bool is_v6(void) {
	return machine.processor->version >= 6;
}

static bool has_any_thread(void) {
	return machine.processor->version < 5;
}

static unsigned n_old_pics(const struct cpu *cpu) {
	return (unsigned)min_u64(cpu->type->general_pics, OLD_GENERAL_PICS);
}

static bool is_select(const struct cpu *cpu, uint32_t address, unsigned *index) {
	unsigned n_general = cpu->type->general_pics;
	return in_range(address, SELECTS, 1, n_old_pics(cpu), index) ||
	       (is_v6() && in_range(address, V6_SELECTS, 4, n_general, index));
}

static bool is_narrow_counter(const struct cpu *cpu, uint32_t address, unsigned *index) {
	return in_range(address, COUNTERS, 1, n_old_pics(cpu), index);
}

static bool is_wide_counter(const struct cpu *cpu, uint32_t address, unsigned *index) {
	unsigned n_general = cpu->type->general_pics, n_fixed = ARRAY_SIZE(fixed_events);
	if (in_range(address, FIXED_COUNTERS, 1, n_fixed, index) ||
	    (is_v6() && in_range(address, V6_FIXED_COUNTERS, 4, n_fixed, index))) {
		*index += FIRST_FIXED;
		return cpu_pic_mask(cpu) & BIT(*index);
	}
	return in_range(address, FULL_WIDTH_COUNTERS, 1, n_old_pics(cpu), index) ||
	       (is_v6() && in_range(address, V6_COUNTERS, 4, n_general, index));
}

static bool has_extra(const struct core_type *type, enum extra_register extra) {
	return extra == FRONT_END  ? type->front_end
	       : extra < FRONT_END ? type->offcore_events[0]
	                           : type->offmodule_codes[0];
}

/* Both give EXTRA_COUNT for none. */
static enum extra_register extra_at(const struct cpu *cpu, uint32_t address) {
	for (enum extra_register extra = 0; extra < EXTRA_COUNT; extra++)
		if (extra_addresses[extra] == address && has_extra(cpu->type, extra))
			return extra;
	return EXTRA_COUNT;
}

static enum extra_register extra_used_by(const struct cpu *cpu, uint64_t select) {
	uint64_t event = select & 0xffff;
	uint8_t code = select & 0xff, umask = select >> 8 & 0xff;
	if (!(select & SELECT_ENABLE) || !code)
		return EXTRA_COUNT;
	if (event == cpu->type->offcore_events[0])
		return OFFCORE_0;
	if (event == cpu->type->offcore_events[1])
		return OFFCORE_1;
	if (memchr(cpu->type->offmodule_codes, code, sizeof(cpu->type->offmodule_codes)) && count_bits(umask) == 1 &&
	    umask <= 8)
		return OFFMODULE_0 + next_bit(umask, 0);
	return code == FRONT_END_CODE && cpu->type->front_end ? FRONT_END : EXTRA_COUNT;
}

static uint64_t fixed_control(const struct cpu *cpu) {
	uint64_t value = 0;
	FOR_EACH_BIT (j, cpu->type->fixed_pics)
		value |= cpu->pics[FIRST_FIXED + j].select << 4 * j;
	return value;
}

static uint64_t in_use(const struct cpu *cpu) {
	uint64_t value = 0;
	FOR_EACH_BIT (i, cpu_pic_mask(cpu))
		if (cpu->pics[i].select & (i < FIRST_FIXED ? 0xff : FIXED_KERNEL | FIXED_USER))
			value |= BIT(i);
	return value;
}

static int intel_read(struct cpu *cpu, uint32_t address, uint64_t *value) {
	unsigned i;
	if (!cpu->type->general_pics)
		return -EIO;
	if (is_select(cpu, address, &i))
		*value = cpu->pics[i].select;
	else if (is_narrow_counter(cpu, address, &i) || is_wide_counter(cpu, address, &i))
		*value = pic_read(cpu, &cpu->pics[i]);
	else if (extra_at(cpu, address) != EXTRA_COUNT)
		*value = cpu->extras[extra_at(cpu, address)];
	else if (address == CAPABILITIES)
		*value = BIT(13);
	else if (address == FIXED_CONTROL)
		*value = fixed_control(cpu);
	else if (address == GLOBAL_STATUS)
		*value = cpu->global_status;
	else if (address == GLOBAL_CONTROL)
		*value = cpu->global_control;
	else if (address == GLOBAL_IN_USE)
		*value = in_use(cpu);
	else
		return -EIO;
	return 0;
}

static int write_select(struct cpu *cpu, struct pic *pic, uint64_t value) {
	enum extra_register extra = extra_used_by(cpu, value);
	if (extra != EXTRA_COUNT && !cpu->extras[extra])
		careless("enables an event before its extra register is set");
	if (value & SELECT_ENABLE && (value & 0xffff) == LOAD_LATENCY_EVENT)
		careless("enables an event that works only with PEBS");
	if (extra >= OFFMODULE_0 && extra <= OFFMODULE_3 && cpu->type == machine.processor->efficient_core &&
	    pic != &cpu->pics[extra - OFFMODULE_0])
		careless("uses the off-module register of another PIC");
	uint64_t valid_bits = low_bits(32) | (is_v6() ? V6_SELECT_BITS : 0);
	return pic_write_select(cpu, pic, value, valid_bits & ~(has_any_thread() ? 0 : SELECT_ANY_THREAD));
}

static int write_extra(struct cpu *cpu, enum extra_register extra, uint64_t value) {
	for (unsigned i = 0; i < cpu->type->general_pics; i++)
		if (extra_used_by(cpu, cpu->pics[i].select) == extra && value != cpu->extras[extra])
			careless("changes the extra register under PIC %u", i);
	return write_masked(&cpu->extras[extra], value, extra == FRONT_END ? low_bits(24) : cpu->type->offcore_bits);
}

static int write_fixed_control(struct cpu *cpu, uint64_t value) {
	uint64_t valid_bits = 0;
	FOR_EACH_BIT (j, cpu->type->fixed_pics)
		valid_bits |= (has_any_thread() ? UINT64_C(0xf) : 0xf & ~FIXED_ANY_THREAD) << 4 * j;
	int result = write_masked(&value, value, valid_bits);
	if (result < 0)
		return result;
	FOR_EACH_BIT (j, cpu->type->fixed_pics) {
		struct pic *pic = &cpu->pics[FIRST_FIXED + j];
		uint64_t field = value >> 4 * j & 0xf;
		if (field != pic->select && pic->foreign)
			careless("changes fixed PIC %u, which someone else holds", j);
		else if (field != pic->select && field & FIXED_INTERRUPT)
			careless("enables the overflow interrupt");
		pic->select = field;
	}
	return 0;
}

static int intel_write(struct cpu *cpu, uint32_t address, uint64_t value) {
	unsigned i;
	if (!cpu->type->general_pics)
		return no_such_register();
	if (is_select(cpu, address, &i))
		return write_select(cpu, &cpu->pics[i], value);
	if (is_narrow_counter(cpu, address, &i))
		return pic_write_counter_32(cpu, &cpu->pics[i], value);
	if (is_wide_counter(cpu, address, &i))
		return pic_write_counter(cpu, &cpu->pics[i], value);
	if (extra_at(cpu, address) != EXTRA_COUNT)
		return write_extra(cpu, extra_at(cpu, address), value);
	if (address == FIXED_CONTROL)
		return write_fixed_control(cpu, value);
	if (address == GLOBAL_CONTROL)
		return write_masked(&cpu->global_control, value, cpu_pic_mask(cpu));
	if (address == GLOBAL_STATUS_CLEAR)
		return clear_overflows(cpu, value);
	return no_such_register();
}

static struct source intel_source(const struct cpu *cpu, unsigned index) {
	uint64_t select = cpu->pics[index].select;
	if (!(cpu->global_control & BIT(index)) || (index < FIRST_FIXED && !(select & SELECT_ENABLE)))
		return (struct source){0};
	if (index >= FIRST_FIXED)
		return (struct source){
			.modes = (select & FIXED_USER ? USER : 0u) | (select & FIXED_KERNEL ? KERNEL : 0u),
			.config = fixed_events[index - FIRST_FIXED] | (select & FIXED_ANY_THREAD ? SELECT_ANY_THREAD : 0),
		};
	struct source source = select_source(select);
	enum extra_register extra = extra_used_by(cpu, select);
	source.extra = extra == EXTRA_COUNT ? 0 : cpu->extras[extra];
	return source;
}

static void intel_seize(struct cpu *cpu, unsigned index) {
	cpu->pics[index].select = index < FIRST_FIXED
	                              ? 0x3c | SELECT_USER | SELECT_KERNEL | SELECT_INTERRUPT | SELECT_ENABLE
	                              : FIXED_KERNEL | FIXED_USER | FIXED_INTERRUPT;
	cpu->global_control |= BIT(index);
}

const struct layout intel_layout = {intel_read, intel_write, intel_source, intel_seize};
