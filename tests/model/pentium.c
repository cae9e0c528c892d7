/* The two counters of the P6 and of the P5. */
#include <errno.h>

#include "tests/model/model.h"

#define P6_SELECTS 0x186
#define P6_COUNTERS 0xc1

#define P5_CONTROL 0x11
#define P5_COUNTERS 0x12
#define P5_KERNEL BIT(6)
#define P5_USER BIT(7)
#define P5_FIELD_BITS 0x3ff

static bool p6_can_count(unsigned index, uint64_t select) {
	uint64_t code = select & 0xff;
	if (code == 0xc1 || code == 0x10 || code == 0x14)
		return index == 0;
	return code < 0x11 || code > 0x13 || index == 1;
}

static int p6_read(struct cpu *cpu, uint32_t address, uint64_t *value) {
	unsigned i;
	if (in_range(address, P6_SELECTS, 1, 2, &i))
		*value = cpu->pics[i].select;
	else if (in_range(address, P6_COUNTERS, 1, 2, &i))
		*value = pic_read(cpu, &cpu->pics[i]);
	else
		return -EIO;
	return 0;
}

static int p6_write(struct cpu *cpu, uint32_t address, uint64_t value) {
	unsigned i;
	if (in_range(address, P6_COUNTERS, 1, 2, &i))
		return pic_write_counter_32(cpu, &cpu->pics[i], value);
	if (!in_range(address, P6_SELECTS, 1, 2, &i))
		return no_such_register();
	if (select_source(value).modes && !p6_can_count(i, value))
		careless("PIC %u cannot count this event", i);
	return pic_write_select(cpu, &cpu->pics[i], value, low_bits(32) & ~SELECT_ANY_THREAD & ~(i ? SELECT_ENABLE : 0));
}

/* The enable bit of select 0 runs both counters. */
static struct source p6_source(const struct cpu *cpu, unsigned index) {
	uint64_t select = cpu->pics[index].select;
	if (!(cpu->pics[0].select & SELECT_ENABLE) || !p6_can_count(index, select))
		return (struct source){0};
	return select_source(select);
}

static void p6_seize(struct cpu *cpu, unsigned index) {
	cpu->pics[index].select = 0x79 | SELECT_USER | SELECT_KERNEL | SELECT_INTERRUPT;
	cpu->pics[0].select |= SELECT_ENABLE;
}

static int p5_read(struct cpu *cpu, uint32_t address, uint64_t *value) {
	unsigned i;
	if (address == P5_CONTROL)
		*value = cpu->pics[0].select | cpu->pics[1].select << 16;
	else if (in_range(address, P5_COUNTERS, 1, 2, &i))
		*value = pic_read(cpu, &cpu->pics[i]);
	else
		return -EIO;
	return 0;
}

static int p5_write(struct cpu *cpu, uint32_t address, uint64_t value) {
	unsigned i;
	if (in_range(address, P5_COUNTERS, 1, 2, &i))
		return pic_write_counter(cpu, &cpu->pics[i], value);
	if (address != P5_CONTROL)
		return no_such_register();
	int result = write_masked(&value, value, P5_FIELD_BITS << 16 | P5_FIELD_BITS);
	if (result == 0) {
		cpu->pics[0].select = value & P5_FIELD_BITS;
		cpu->pics[1].select = value >> 16;
	}
	return result;
}

static struct source p5_source(const struct cpu *cpu, unsigned index) {
	uint64_t select = cpu->pics[index].select;
	return (struct source){
		.modes = (select & P5_USER ? USER : 0u) | (select & P5_KERNEL ? KERNEL : 0u),
		.config = select & ~(P5_USER | P5_KERNEL),
	};
}

static void p5_seize(struct cpu *cpu, unsigned index) {
	cpu->pics[index].select = 0x16 | P5_USER | P5_KERNEL;
}

const struct layout p6_layout = {p6_read, p6_write, p6_source, p6_seize};
const struct layout p5_layout = {p5_read, p5_write, p5_source, p5_seize};
