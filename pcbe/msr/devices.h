/* The msr devices below one device root. */
#pragma once

#include "proto/util/cpu_list.h"

struct devices {
	char *root;
	int root_fd;
	const char *sysfs;
	bool is_driver;          /* they are the kernel's own */
	struct cpu_list cpus;    /* online or not */
	struct cpu_list offline; /* when they were opened */
	unsigned cpu_limit;      /* above every CPU */
	struct device *by_cpu;
};

/* A failed access, for diagnosis. */
struct fault {
	int error; /* a negative errno */
	enum {
		FAULT_OPEN,
		FAULT_READ,
		FAULT_WRITE,
	} access;
	unsigned cpu;
	uint32_t address;
};

/*
 * Opens the device of each online CPU, and locks it against another cpcd: -EWOULDBLOCK. The lock is on the devices
 * because any user could lock their directory. -ENOENT if there is no device. `sysfs` must outlive them.
 */
int devices_open(const char *root, const char *sysfs, struct devices **out, struct fault *fault);

/* Accepts NULL. */
void devices_close(struct devices *devices);

/* Opens a file of a CPU's folder, following no symbolic link. */
int devices_open_file(const struct devices *devices, unsigned cpu, const char *name, int flags);

/* From any thread. -ENXIO if the CPU is offline. */
int devices_read(const struct devices *devices, unsigned cpu, uint32_t address, uint64_t *value);
int devices_write(const struct devices *devices, unsigned cpu, uint32_t address, uint64_t value);
