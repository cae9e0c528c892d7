#include "tests/model/control.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "tests/model/filesystem.h"
#include "tests/model/model.h"

#define MAX_ARGUMENTS 5

/* Each command prints the members of its answer. False: an argument is out of range. */
struct command {
	const char *name;
	bool takes_cpu; /* as its first argument, which `arguments` then leaves out */
	size_t n_arguments;
	bool (*run)(struct cpu *cpu, const uint64_t *arguments);
};

static const char *json_bool(bool value) {
	return value ? "true" : "false";
}

static bool tell_truth(struct cpu *cpu, const uint64_t *arguments) {
	if (arguments[0] >= BANK_COUNT || arguments[1] > BOTH_MODES)
		return false;
	struct source source = {(enum bank)arguments[0], (unsigned)arguments[1], arguments[2], arguments[3]};
	printf("\"total\":%" PRIu64 ",\"per_us\":%u", events_total(cpu, &source), events_rate(cpu, &source));
	return true;
}

static bool tell_cpu(struct cpu *cpu, const uint64_t *arguments) {
	(void)arguments;
	const char *separator = "";
	printf("\"reads\":%" PRIu64 ",\"sees_faults\":%s,\"pics\":[", cpu->reads, json_bool(cpu->fault_fds[0] >= 0));
	for (enum bank bank = 0; bank < BANK_COUNT; bank++) {
		unsigned n_pics;
		struct pic *pics = cpu_bank(cpu, bank, &n_pics);
		for (unsigned i = 0; i < n_pics; i++) {
			struct pic *pic = &pics[i];
			if (!pic->width)
				continue;
			printf("%s[%u,%u,%" PRIu64 ",%" PRIu64 ",%s,%s]", separator, bank, i, pic->select, pic_read(cpu, pic),
			       json_bool(pic->source.modes), json_bool(pic->foreign));
			separator = ",";
		}
	}
	printf("]");
	return true;
}

/* Reads a register whatever faults are injected. */
static bool tell_register(struct cpu *cpu, const uint64_t *arguments) {
	uint64_t value;
	if (machine.processor->layout->read(cpu, (uint32_t)arguments[0], &value) < 0)
		return false;
	printf("\"value\":%" PRIu64, value);
	return true;
}

static bool tell_writes(struct cpu *cpu, const uint64_t *arguments) {
	(void)cpu;
	printf("\"total\":%" PRIu64 ",\"writes\":[", machine.n_writes);
	for (uint64_t i = arguments[0]; i < machine.n_logged; i++) {
		const struct logged_write *entry = &machine.log[i];
		printf("%s[%u,%" PRIu32 ",%" PRIu64 ",%d]", i > arguments[0] ? "," : "", entry->cpu, entry->address,
		       entry->value, entry->error);
	}
	printf("]");
	return true;
}

static bool take_complaints(struct cpu *cpu, const uint64_t *arguments) {
	(void)cpu, (void)arguments;
	printf("\"complaints\":[");
	for (size_t i = 0; i < machine.n_complaints; i++)
		printf("%s\"%s\"", i ? "," : "", machine.complaints[i]);
	printf("]");
	machine.n_complaints = 0;
	return true;
}

static struct pic *find_pic(struct cpu *cpu, uint64_t index) {
	return index < PIC_SLOTS && cpu->pics[index].width ? &cpu->pics[index] : NULL;
}

static bool seize_pic(struct cpu *cpu, const uint64_t *arguments) {
	struct pic *pic = find_pic(cpu, arguments[0]);
	if (!pic)
		return false;
	machine.processor->layout->seize(cpu, (unsigned)arguments[0]);
	cpu_refresh(cpu);
	pic->foreign = true;
	pic->value = low_bits(pic->width) - low_bits(31); /* perf loads minus its period */
	return true;
}

/* As perf does, this leaves a general PIC's select behind with only its enable bit cleared. */
static bool vacate_pic(struct cpu *cpu, const uint64_t *arguments) {
	struct pic *pic = find_pic(cpu, arguments[0]);
	if (!pic)
		return false;
	pic->select = pic->select & SELECT_ENABLE ? pic->select & ~SELECT_ENABLE : 0;
	pic->foreign = false;
	cpu_refresh(cpu);
	return true;
}

/* As the kernel does for a task that it counts: the PIC is programmed, and left free, between two looks at it. */
static bool visit_pic(struct cpu *cpu, const uint64_t *arguments) {
	return seize_pic(cpu, arguments) && vacate_pic(cpu, arguments);
}

static bool set_global_control(struct cpu *cpu, const uint64_t *arguments) {
	cpu->global_control = arguments[0];
	cpu_refresh(cpu);
	return true;
}

static bool set_error(struct cpu *cpu, const uint64_t *arguments) {
	if (arguments[0] >= OPERATION_COUNT)
		return false;
	cpu->errors[arguments[0]] = (int)arguments[1];
	return true;
}

/* A CPU loses its registers while it is offline. */
static bool set_online(struct cpu *cpu, const uint64_t *arguments) {
	cpu->offline = !arguments[0];
	if (cpu->offline)
		cpu_reset(cpu);
	return true;
}

static bool set_delay(struct cpu *cpu, const uint64_t *arguments) {
	cpu->delay_ns = arguments[0];
	return true;
}

static bool set_health(struct cpu *cpu, const uint64_t *arguments) {
	(void)cpu;
	if (arguments[0] > HEALTH_SLOW)
		return false;
	machine.health = (enum health)arguments[0];
	return true;
}

static bool set_rate(struct cpu *cpu, const uint64_t *arguments) {
	(void)cpu;
	struct known_rate *rate = ARRAY_APPEND(machine.set_rates, machine.n_set_rates);
	if (rate)
		*rate = (struct known_rate){arguments[0], (unsigned)arguments[1]};
	return rate;
}

static bool hold_writes(struct cpu *cpu, const uint64_t *arguments) {
	(void)cpu;
	filesystem_hold_after(arguments[0]);
	return true;
}

static bool tell_holding(struct cpu *cpu, const uint64_t *arguments) {
	(void)cpu, (void)arguments;
	printf("\"holding\":%s", json_bool(filesystem_is_holding()));
	return true;
}

static bool drop_held(struct cpu *cpu, const uint64_t *arguments) {
	(void)cpu, (void)arguments;
	filesystem_drop_held();
	return true;
}

static const struct command commands[] = {
	{"truth", true, 4, tell_truth}, /* bank, modes, config, extra */
	{"cpu", true, 0, tell_cpu},
	{"register", true, 1, tell_register}, /* address */
	{"writes", false, 1, tell_writes},    /* the first one to list */
	{"complaints", false, 0, take_complaints},
	{"seize", true, 1, seize_pic},           /* PIC */
	{"vacate", true, 1, vacate_pic},         /* PIC */
	{"visit", true, 1, visit_pic},           /* PIC */
	{"global", true, 1, set_global_control}, /* value */
	{"error", true, 2, set_error},           /* operation, errno */
	{"online", true, 1, set_online},         /* 0 or 1 */
	{"delay", true, 1, set_delay},           /* nanoseconds */
	{"health", false, 1, set_health},        /* health */
	{"rate", false, 2, set_rate},            /* config, events in a microsecond */
	{"hold", false, 1, hold_writes},         /* writes to let through first */
	{"holding", false, 0, tell_holding},
	{"drop", false, 0, drop_held},
};

static bool dispatch(char *line) {
	uint64_t numbers[MAX_ARGUMENTS] = {0};
	size_t n_numbers = 0;
	const char *name = strsep(&line, " ");
	while (line)
		if (n_numbers == MAX_ARGUMENTS || parse_u64(strsep(&line, " "), &numbers[n_numbers++]) < 0)
			return false;
	for (const struct command *command = commands; command < commands + ARRAY_SIZE(commands); command++) {
		if (strcmp(command->name, name) != 0 || n_numbers != command->n_arguments + command->takes_cpu)
			continue;
		if (!command->takes_cpu)
			return command->run(NULL, numbers);
		return numbers[0] < CPU_LIMIT && machine.cpus[numbers[0]] &&
		       command->run(machine.cpus[numbers[0]], numbers + 1);
	}
	return false;
}

void control_execute(char *line) {
	printf("{");
	if (!dispatch(line))
		printf("\"error\":\"no such command, CPU, PIC or register\"");
	printf("}\n");
	fflush(stdout);
}
