/* The back end on the register model, in one process: the device files are plain, and pread and pwrite on them go to
 * the model. That lets a test fail any single access. */
#pragma once

#include <criterion/criterion.h>
#include <limits.h>

#include "pcbe/pcbe.h"
#include "tests/model/model.h"

struct simulation {
	char folder[PATH_MAX / 2];
	char device_root[PATH_MAX];
	char state_dir[PATH_MAX];
	struct pcbe *pcbe;
	const struct pmu *core;
	struct refusal refusal; /* of the last call that failed */

	unsigned n_accesses; /* of msr devices */
	/* Called before and after each access of an msr device. A negative errno fails the access. */
	int (*intercept)(void);
};

extern struct simulation simulation;

/* Builds a machine, in place of any earlier one. On a hybrid, the odd CPUs are E-cores. */
void simulate(const char *processor, const char *cpus);

/* The same, and starts the msr back end on it. */
void start_on(const char *processor, const char *cpus);

int try_start(enum pcbe_choice choice);
void start(void);
void stop(void);

/* A suite's teardown. It fails the test if the model saw a careless write. */
void simulation_end(void);

/* Criterion runs no teardown after a skip. */
void skip_simulation(const char *reason);

/* A path below the simulation's folder, good until the next call. */
const char *path_of(const char *format, ...) PRINTF_LIKE(1);
void write_file(const char *path, const void *bytes, size_t size);
void add_device_files(unsigned cpu);

const struct pmu *find_pmu(const char *name);
const struct pcbe_note *find_note(const char *topic);

/* One request, in user mode unless it names another, on its first PMU. The encoding lasts until the next start. */
int try_encode(const char *spec, const struct encoding **out);
const struct encoding *encode(const char *spec);

/* Programs the PMU of the frame's encodings, or the core PMU with an empty frame. */
int try_program(unsigned cpu, const struct frame *frame);
void program(unsigned cpu, const struct frame *frame);
#define FRAME(...) (&(struct frame){{__VA_ARGS__}})
#define ENTRY(spec)                                                                                                    \
	{ encode(spec), 0 }
#define EMPTY_FRAME (&(struct frame){0})

uint64_t free_pics(unsigned cpu);
uint64_t lost_pics(unsigned cpu);

/* The model's own view. */
uint64_t register_value(unsigned cpu, uint32_t address);
uint64_t counting_pics(unsigned cpu);
void seize(unsigned cpu, unsigned pic);
void set_register(unsigned cpu, uint32_t address, uint64_t value);
void set_online(unsigned cpu, bool online);

/* Every register that is not someone else's is 0, on every CPU. */
void assert_nothing_left(void);

#define assert_hex(actual, expected) assert_hex_at(actual, expected, __FILE__, __LINE__)
void assert_hex_at(uint64_t actual, uint64_t expected, const char *file, int line);
void assert_refused(int result, Cpcd__Code code, const char *words);
