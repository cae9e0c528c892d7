#include "pcbe/msr/cpuid.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>

#include "pcbe/events/host_processor.h"
#include "pcbe/msr/devices.h"
#include "pcbe/msr/visit.h"

static int cpuid_by_visit(unsigned cpu, uint32_t leaf, uint32_t subleaf, uint32_t registers[4]) {
	struct visit visit;
	int r = visit_begin(&visit, cpu);
	if (r < 0)
		return r;
	r = cpuid_here(NULL, cpu, leaf, subleaf, registers);
	int returned = visit_end(&visit);
	return returned < 0 ? returned : r;
}

int cpuid_of_device(void *context, unsigned cpu, uint32_t leaf, uint32_t subleaf, uint32_t registers[4]) {
	struct cpuid_devices *source = context;
	if (cpu_list_has(&source->devices->offline, cpu))
		return -ENXIO;
	if (source->fd < 0 || source->cpu != cpu) {
		close_fd(&source->fd);
		source->fd = devices_open_file(source->devices, cpu, "cpuid", O_RDONLY);
		source->cpu = cpu;
	}
	int fd = source->fd;
	/* A sandbox may admit the msr device and not this one. */
	if (fd == -ENOENT || fd == -EPERM || fd == -EACCES)
		return cpuid_by_visit(cpu, leaf, subleaf, registers);
	if (fd < 0)
		return fd;
	uint32_t words[4];
	ssize_t size = TEMP_FAILURE_RETRY(pread(fd, words, sizeof(words), (off_t)((uint64_t)subleaf << 32 | leaf)));
	int r = size < 0 ? -errno : size == sizeof(words) ? 0 : -EIO;
	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(words); i++)
		registers[i] = le32toh(words[i]);
	return r;
}
