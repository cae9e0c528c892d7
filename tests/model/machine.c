/* What all layouts share: CPUs, counting, the write log, and the rules against harming someone else's PIC. */
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "tests/model/model.h"

#define LOG_LIMIT 1000000
#define TIME_STAMP_COUNTER 0x10

struct machine machine;

static struct logged_write current_write;

void careless(const char *format, ...) {
	if (machine.n_complaints == ARRAY_SIZE(machine.complaints))
		return;
	char *text = machine.complaints[machine.n_complaints++];
	int length = snprintf(text, sizeof(machine.complaints[0]), "CPU %u, 0x%" PRIx32 " = 0x%" PRIx64 ": ",
	                      current_write.cpu, current_write.address, current_write.value);
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text + length, sizeof(machine.complaints[0]) - (size_t)length, format, arguments);
	va_end(arguments);
}

/* A counter starts just short of its wrap, to catch a driver that expects 0 or forgets the width. */
static void reset_pics(struct pic *pics, unsigned count, unsigned width) {
	for (unsigned i = 0; i < count; i++)
		pics[i] = (struct pic){.width = width, .value = low_bits(width) - 1000 - i};
}

void cpu_reset(struct cpu *cpu) {
	reset_pics(cpu->pics, cpu->type->general_pics, machine.width);
	FOR_EACH_BIT (j, cpu->type->fixed_pics)
		reset_pics(cpu->pics + FIRST_FIXED + j, 1, machine.width);
	cpu->global_control = cpu->global_status = 0;
	memset(cpu->extras, 0, sizeof(cpu->extras));
}

static struct cpu *first_of_domain(const struct cpu *cpu, unsigned domain_size) {
	return machine.cpus[cpu_list_next(&machine.numbers, cpu->number - cpu->number % domain_size)];
}

/* CPUs are added in rising order. */
int machine_add_cpu(unsigned number, bool efficient) {
	const struct processor *processor = machine.processor;
	struct cpu *cpu = calloc(1, sizeof(*cpu));
	if (!cpu)
		return -ENOMEM;
	machine.cpus[number] = cpu;
	cpu_list_add(&machine.numbers, number);
	cpu->number = number;
	cpu->type = efficient && processor->efficient_core ? processor->efficient_core : processor->core;
	cpu->l3 = first_of_domain(cpu, machine.cpus_per_l3)->own_l3;
	cpu->fabric = first_of_domain(cpu, machine.cpus_per_package)->own_fabric;
	reset_pics(cpu->own_l3, processor->l3_pics, machine.width);
	reset_pics(cpu->own_fabric, processor->fabric_pics, machine.width);
	cpu_reset(cpu);
	events_open(cpu);
	return 0;
}

void machine_clear(void) {
	FOR_EACH_CPU (number, &machine.numbers) {
		close_fd(&machine.cpus[number]->fault_fds[0]);
		close_fd(&machine.cpus[number]->fault_fds[1]);
		free(machine.cpus[number]);
	}
	free(machine.log);
}

struct pic *cpu_bank(struct cpu *cpu, enum bank bank, unsigned *n_pics) {
	*n_pics = bank == BANK_CORE ? PIC_SLOTS : SHARED_PICS;
	return bank == BANK_CORE ? cpu->pics : bank == BANK_L3 ? cpu->l3 : cpu->fabric;
}

uint64_t cpu_pic_mask(const struct cpu *cpu) {
	return low_bits(cpu->type->general_pics) | (uint64_t)cpu->type->fixed_pics << FIRST_FIXED;
}

uint64_t pic_read(struct cpu *cpu, struct pic *pic) {
	if (!pic->source.modes)
		return pic->value;
	uint64_t total = events_total(cpu, &pic->source);
	if (machine.health == HEALTH_COUNTS)
		pic->value += total - pic->mark;
	else if (machine.health == HEALTH_SLOW)
		pic->value += total / SLOWDOWN - pic->mark / SLOWDOWN;
	pic->mark = total;
	if (pic->value >> pic->width && pic->source.bank == BANK_CORE)
		cpu->global_status |= BIT(pic - cpu->pics);
	pic->value &= low_bits(pic->width);
	return pic->value;
}

static bool same_source(const struct source *a, const struct source *b) {
	return a->modes == b->modes && (!a->modes || (a->config == b->config && a->extra == b->extra));
}

static void refresh(struct cpu *cpu, bool by_driver) {
	for (enum bank bank = 0; bank < BANK_COUNT; bank++) {
		unsigned n_pics;
		struct pic *pics = cpu_bank(cpu, bank, &n_pics);
		for (unsigned i = 0; i < n_pics; i++) {
			struct pic *pic = &pics[i];
			if (!pic->width)
				continue;
			struct source source =
				bank == BANK_CORE ? machine.processor->layout->source(cpu, i) : amd_shared_source(bank, pic);
			if (same_source(&source, &pic->source))
				continue;
			if (pic->foreign && by_driver)
				careless("changes what PIC %u counts, which someone else holds", i);
			pic_read(cpu, pic);
			pic->source = source;
			pic->mark = events_total(cpu, &source);
		}
	}
}

void cpu_refresh(struct cpu *cpu) {
	refresh(cpu, false);
}

int cpu_read(struct cpu *cpu, uint32_t address, uint64_t *value) {
	cpu->reads++;
	*value = 0;
	if (cpu->offline)
		return -ENXIO;
	if (cpu->errors[OPERATION_READ])
		return -cpu->errors[OPERATION_READ];
	if (address == TIME_STAMP_COUNTER) {
		*value = (monotonic_ns() - machine.start_ns) * 2;
		return 0;
	}
	return machine.health == HEALTH_DEAF ? 0 : machine.processor->layout->read(cpu, address, value);
}

static int apply_write(struct cpu *cpu, uint32_t address, uint64_t value) {
	if (cpu->offline)
		return -ENXIO;
	if (cpu->errors[OPERATION_WRITE])
		return -cpu->errors[OPERATION_WRITE];
	if (machine.health == HEALTH_DEAF)
		return 0;
	int result = machine.processor->layout->write(cpu, address, value);
	refresh(cpu, true);
	return result;
}

int cpu_write(struct cpu *cpu, uint32_t address, uint64_t value) {
	current_write = (struct logged_write){.cpu = cpu->number, .address = address, .value = value};
	current_write.error = -apply_write(cpu, address, value);
	machine.n_writes++;
	if (machine.n_logged < LOG_LIMIT &&
	    array_reserve(&machine.log, &machine.log_capacity, machine.n_logged + 1, sizeof(*machine.log)) == 0)
		machine.log[machine.n_logged++] = current_write;
	return -current_write.error;
}

int no_such_register(void) {
	careless("there is no such register, or it is read-only");
	return -EIO;
}

int write_masked(uint64_t *reg, uint64_t value, uint64_t valid_bits) {
	if (value & ~valid_bits) {
		careless("sets the reserved bits 0x%" PRIx64, value & ~valid_bits);
		return -EIO;
	}
	*reg = value;
	return 0;
}

int pic_write_counter(struct cpu *cpu, struct pic *pic, uint64_t value) {
	if (pic->foreign)
		careless("writes a counter that someone else holds");
	pic_read(cpu, pic);
	return write_masked(&pic->value, value, low_bits(pic->width));
}

int pic_write_counter_32(struct cpu *cpu, struct pic *pic, uint64_t value) {
	uint64_t extended = (value & BIT(31) ? value | ~low_bits(32) : value & low_bits(32)) & low_bits(pic->width);
	if (extended != (value & low_bits(pic->width)))
		careless("is sign-extended from bit 31, and reads back as 0x%" PRIx64, extended);
	return pic_write_counter(cpu, pic, extended);
}

int pic_write_select(struct cpu *cpu, struct pic *pic, uint64_t value, uint64_t valid_bits) {
	if (pic->foreign)
		careless("writes a select that someone else holds");
	if (value & valid_bits & SELECT_INTERRUPT)
		careless("enables the overflow interrupt");
	pic->writer = cpu->number;
	return write_masked(&pic->select, value, valid_bits);
}

struct source select_source(uint64_t select) {
	return (struct source){
		.modes = (select & SELECT_USER ? USER : 0u) | (select & SELECT_KERNEL ? KERNEL : 0u),
		.config = select & ~(SELECT_USER | SELECT_KERNEL | SELECT_INTERRUPT | SELECT_ENABLE),
	};
}

int clear_overflows(struct cpu *cpu, uint64_t bits) {
	uint64_t cleared = 0;
	int result = write_masked(&cleared, bits, cpu_pic_mask(cpu));
	FOR_EACH_BIT (pic, cleared) {
		if (cpu->pics[pic].foreign)
			careless("clears the overflow of PIC %u, which someone else holds", pic);
		pic_read(cpu, &cpu->pics[pic]);
	}
	cpu->global_status &= ~cleared;
	return result;
}
