/* Counts loops of known length through libcpcd, and prints what it read as lines of JSON. */
#include <cpcd.h>
#include <err.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

struct counter {
	struct cpcd_set *set;
	struct cpcd_binding *binding;
	struct cpcd_buf *before, *after;
};

static struct cpcd_client *client;
static volatile sig_atomic_t n_notices;

static void check(int result) {
	if (result < 0)
		errx(1, "%s", cpcd_last_error());
}

/* Runs `instructions` instructions, an even number, and a constant few more. */
static void __attribute__((noinline)) loop(uint64_t instructions) {
	uint64_t rounds = instructions / 2;
#if defined(__aarch64__)
	__asm__ volatile("1: subs %0, %0, 1; b.ne 1b" : "+r"(rounds) : : "cc");
#elif defined(__x86_64__)
	/* An emulator is many times quicker in long blocks. */
	uint64_t blocks = rounds / 64 + 1;
	rounds = rounds % 64 + 1;
	__asm__ volatile("1: .fill 126, 1, 0x90; dec %0; jnz 1b; 2: dec %1; jnz 2b" : "+r"(blocks), "+r"(rounds) : : "cc");
#else
	errx(1, "no loop of %" PRIu64 " rounds is written for this architecture", rounds);
#endif
}

static struct counter counter_new(const char *spec) {
	struct counter counter;
	check(cpcd_set_new(spec, &counter.set));
	check(cpcd_buf_new(counter.set, &counter.before));
	check(cpcd_buf_new(counter.set, &counter.after));
	return counter;
}

static void print_interval(const struct counter *counter) {
	struct cpcd_buf *interval = counter->after;
	check(cpcd_buf_sub(interval, counter->after, counter->before));
	for (size_t i = 0; i < cpcd_set_size(counter->set); i++)
		printf("{\"count\":%" PRIu64 ",\"exact\":%d,\"direct\":%d,\"notices\":%d}\n", cpcd_buf_count(interval, i),
		       cpcd_buf_state(interval, i) == CPCD_STATE_EXACT, cpcd_binding_is_direct(counter->binding), n_notices);
}

static void move_to_cpu(size_t cpu) {
	cpu_set_t cpus;
	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus) < 0)
		err(1, "CPU %zu", cpu);
}

static void count_loops(const char *spec, unsigned flags, char **lengths) {
	struct counter counter = counter_new(spec);
	check(cpcd_bind_this_thread(client, counter.set, flags, &counter.binding));
	for (; *lengths; lengths++) {
		char *rest;
		uint64_t length = strtoull(*lengths, &rest, 10);
		check(cpcd_sample(counter.binding, counter.before));
		if (*rest == '@')
			move_to_cpu(strtoul(rest + 1, NULL, 10));
		loop(length);
		check(cpcd_sample(counter.binding, counter.after));
		print_interval(&counter);
	}
}

/* Samples after each `step` instructions of a loop, ends if a count falls, and prints the totals. */
static void follow_loop(const char *spec, unsigned flags, uint64_t length, uint64_t step) {
	struct counter counter = counter_new(spec);
	check(cpcd_bind_this_thread(client, counter.set, flags, &counter.binding));
	for (uint64_t done = 0; done < length; done += step) {
		struct cpcd_buf *earlier = counter.after;
		counter.after = counter.before;
		counter.before = earlier;
		loop(step);
		check(cpcd_sample(counter.binding, counter.after));
		for (size_t i = 0; i < cpcd_set_size(counter.set); i++)
			if (cpcd_buf_count(counter.after, i) < cpcd_buf_count(earlier, i))
				errx(1, "count %zu fell after %" PRIu64 " instructions", i, done);
	}
	cpcd_buf_free(counter.before);
	check(cpcd_buf_new(counter.set, &counter.before));
	print_interval(&counter);
}

static uint64_t now_ns(void) {
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* Prints the times of samples beside the kernel's clocks. Each step is a loop's length, or what else to do. */
static void compare_times(const char *spec, char **steps) {
	struct counter counter = counter_new(spec);
	check(cpcd_set_preset(counter.set, 0, 1000));
	check(cpcd_bind_this_thread(client, counter.set, 0, &counter.binding));
	static char lines[1 << 16];
	setvbuf(stdout, lines, _IOFBF, sizeof(lines));
	for (struct cpcd_buf *buf = counter.after; *steps; steps++) {
		if (!strcmp(*steps, "sleep"))
			usleep(20000);
		else if (!strcmp(*steps, "disable"))
			check(cpcd_disable(counter.binding));
		else if (!strcmp(*steps, "enable"))
			check(cpcd_enable(counter.binding));
		else if (!strcmp(*steps, "restart"))
			check(cpcd_restart(counter.binding));
		else
			loop(strtoull(*steps, NULL, 10));
		uint64_t before_ns = now_ns();
		check(cpcd_sample(counter.binding, buf));
		uint64_t after_ns = now_ns();
		printf("{\"before\":%" PRIu64 ",\"time\":%" PRIu64 ",\"after\":%" PRIu64 ",\"enabled\":%" PRIu64
		       ",\"tick\":%" PRIu64 ",\"count\":%" PRIu64 ",\"value\":%" PRIu64 ",\"exact\":%d,\"mode\":%d}\n",
		       before_ns, cpcd_buf_time_ns(buf), after_ns, cpcd_buf_enabled_ns(buf, 0), cpcd_buf_tick(buf),
		       cpcd_buf_count(buf, 0), cpcd_buf_value(buf, 0), cpcd_buf_state(buf, 0) == CPCD_STATE_EXACT,
		       cpcd_buf_mode(buf, 0));
	}
}

/* Says when it has begun, and samples until that fails. */
static void outlive_daemon(const char *spec) {
	struct counter counter = counter_new(spec);
	check(cpcd_bind_this_thread(client, counter.set, 0, &counter.binding));
	puts("sampling");
	fflush(stdout);
	for (;; loop(100000))
		check(cpcd_sample(counter.binding, counter.after));
}

static void on_notice(int signal_number) {
	(void)signal_number;
	n_notices++;
}

/* Runs past the period twice, with a restart in between. */
static void await_overflow(uint64_t period, const char *spec) {
	struct counter counter = counter_new(spec);
	signal(SIGUSR1, on_notice);
	check(cpcd_set_preset(counter.set, 0, -period));
	check(cpcd_set_notify(counter.set, 0, SIGUSR1));
	check(cpcd_bind_this_thread(client, counter.set, 0, &counter.binding));
	for (int round = 0; round < 2; round++) {
		loop(4 * period);
		check(cpcd_sample(counter.binding, counter.after));
		print_interval(&counter);
		check(cpcd_sample(counter.binding, counter.before));
		check(cpcd_restart(counter.binding));
	}
}

static unsigned flags_of(const char *way) {
	return !strcmp(way, "asking") ? CPCD_BIND_NO_DIRECT : 0;
}

int main(int argc, char **argv) {
	if (argc == 3 && !strcmp(argv[1], "loop")) {
		loop(strtoull(argv[2], NULL, 10));
		return 0;
	}
	if (argc < 3)
		errx(2, "usage: probe loop LENGTH | overflow PERIOD [SPEC] | {direct|asking} SPEC LENGTH... |\n"
		        "       follow {direct|asking} SPEC LENGTH STEP | times SPEC STEP... | outlive SPEC");
	check(cpcd_connect(NULL, &client));
	if (!strcmp(argv[1], "overflow"))
		await_overflow(strtoull(argv[2], NULL, 10), argc > 3 ? argv[3] : "instructions:u");
	else if (argc == 6 && !strcmp(argv[1], "follow"))
		follow_loop(argv[3], flags_of(argv[2]), strtoull(argv[4], NULL, 10), strtoull(argv[5], NULL, 10));
	else if (!strcmp(argv[1], "times"))
		compare_times(argv[2], argv + 3);
	else if (!strcmp(argv[1], "outlive"))
		outlive_daemon(argv[2]);
	else
		count_loops(argv[2], flags_of(argv[1]), argv + 3);
	return 0;
}
