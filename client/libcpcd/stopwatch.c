#include "client/libcpcd/stopwatch.h"

#include <fcntl.h>
#include <string.h>
#if defined(__x86_64__)
#include <cpuid.h>
#endif

#define CLOCK_SOURCE "/sys/devices/system/clocksource/clocksource0/current_clocksource"

/* The daemon knows the TSC's rate to about a ten-thousandth, so this keeps the error near the cost of a few reads. */
#define STARTS_PER_S 10

/* Of 64-bit processors, only family 15 lets the TSC follow the core's frequency. */
static bool has_steady_cycles(void) {
#if defined(__x86_64__)
	static _Atomic unsigned signature; /* kept, since CPUID traps in a virtual machine */
	unsigned eax = signature, ebx, ecx, edx;
	if (!eax && __get_cpuid(1, &eax, &ebx, &ecx, &edx))
		signature = eax;
	return (eax & 0x0ff00f00) != 0xf00;
#else
	return false;
#endif
}

struct stopwatch stopwatch_for(uint64_t tick_hz, const char *clock_source) {
	return (struct stopwatch){
		.multiplier = tick_hz ? (NS_PER_S << STOPWATCH_SHIFT) / tick_hz : 0,
		.span = tick_hz / STARTS_PER_S,
		.tells_time = !strcmp(clock_source, "hpet") || !strcmp(clock_source, "acpi_pm"),
	};
}

struct stopwatch stopwatch_new(uint64_t tick_hz) {
	char name[64];
	if (!has_steady_cycles())
		return (struct stopwatch){0};
	return stopwatch_for(tick_hz, read_text_at(AT_FDCWD, CLOCK_SOURCE, name, sizeof(name)) < 0 ? "" : name);
}
