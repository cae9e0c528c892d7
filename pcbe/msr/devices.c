#include "pcbe/msr/devices.h"

#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

struct device {
	atomic_int fd; /* -1 until the CPU is first seen online; it stays good while the CPU is away */
	pthread_mutex_t opening;
};

int devices_open_file(const struct devices *devices, unsigned cpu, const char *name, int flags) {
	char folder[16];
	snprintf(folder, sizeof(folder), "%u", cpu);
	int folder_fd = openat(devices->root_fd, folder, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (folder_fd < 0)
		return -errno;
	int fd = openat(folder_fd, name, flags | O_NOFOLLOW | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
	int r = fd < 0 ? -errno : fd;
	close(folder_fd);
	return r;
}

static int offline_or(int error) {
	return error == -ENOENT || error == -ENODEV ? -ENXIO : error;
}

static int open_locked(const struct devices *devices, unsigned cpu) {
	int fd = devices_open_file(devices, cpu, "msr", O_RDWR);
	if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) == 0)
		return offline_or(fd);
	int r = -errno;
	close(fd);
	return r;
}

static int device_fd(const struct devices *devices, unsigned cpu) {
	if (!cpu_list_has(&devices->cpus, cpu))
		return -ENXIO;
	struct device *device = &devices->by_cpu[cpu];
	int fd = device->fd;
	if (fd >= 0)
		return fd;
	pthread_mutex_lock(&device->opening);
	if ((fd = device->fd) < 0 && (fd = open_locked(devices, cpu)) >= 0)
		device->fd = fd;
	pthread_mutex_unlock(&device->opening);
	return fd;
}

static int transfer_result(ssize_t size) {
	return size < 0 ? offline_or(-errno) : size == sizeof(uint64_t) ? 0 : -EIO;
}

int devices_read(const struct devices *devices, unsigned cpu, uint32_t address, uint64_t *value) {
	int fd = device_fd(devices, cpu);
	if (fd < 0)
		return fd;
	uint64_t bytes = 0;
	int r = transfer_result(TEMP_FAILURE_RETRY(pread(fd, &bytes, sizeof(bytes), address)));
	*value = le64toh(bytes);
	return r;
}

int devices_write(const struct devices *devices, unsigned cpu, uint32_t address, uint64_t value) {
	int fd = device_fd(devices, cpu);
	uint64_t bytes = htole64(value);
	return fd < 0 ? fd : transfer_result(TEMP_FAILURE_RETRY(pwrite(fd, &bytes, sizeof(bytes), address)));
}

static int list_folders(struct devices *devices) {
	struct dirent **entries;
	int n = scandirat(devices->root_fd, ".", &entries, NULL, NULL);
	if (n < 0)
		return -errno;
	while (n--) {
		const char *name = entries[n]->d_name;
		uint64_t cpu;
		if ((name[0] != '0' || !name[1]) && parse_u64(name, &cpu) == 0 && cpu < CPU_LIMIT)
			cpu_list_add(&devices->cpus, (unsigned)cpu);
		free(entries[n]);
	}
	free(entries);
	return 0;
}

/* The kernel's driver has no folder for a CPU that is offline, and makes one when it returns. */
static void add_offline_cpus(struct devices *devices) {
	int fd = devices_open_file(devices, cpu_list_next(&devices->cpus, 0), "msr", O_PATH);
	struct stat status;
	devices->is_driver = fd >= 0 && fstat(fd, &status) == 0 && S_ISCHR(status.st_mode);
	close_fd(&fd);
	int sysfs_fd = devices->is_driver ? open(devices->sysfs, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
	struct cpu_list present, offline;
	if (sysfs_fd >= 0 && cpu_list_read(sysfs_fd, "devices/system/cpu/present", &present) == 0 &&
	    cpu_list_read(sysfs_fd, "devices/system/cpu/offline", &offline) == 0)
		FOR_EACH_CPU (cpu, &offline)
			if (cpu_list_has(&present, cpu))
				cpu_list_add(&devices->cpus, cpu);
	close_fd(&sysfs_fd);
}

/* In rising order, so that of two daemons that start together, one gets all the locks. */
static int open_each(struct devices *devices, struct fault *fault) {
	FOR_EACH_CPU (cpu, &devices->cpus) {
		int fd = device_fd(devices, cpu);
		if (fd == -ENXIO) {
			cpu_list_add(&devices->offline, cpu);
		} else if (fd < 0) {
			fault->cpu = cpu;
			return fd;
		}
	}
	return cpu_list_count(&devices->offline) < cpu_list_count(&devices->cpus) ? 0 : -ENOENT;
}

static int set_up(struct devices *devices, const char *root, struct fault *fault) {
	if (!(devices->root = realpath(root, NULL)) ||
	    (devices->root_fd = open(devices->root, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
		return -errno;
	int r = list_folders(devices);
	if (r < 0)
		return r;
	add_offline_cpus(devices);
	unsigned limit = cpu_list_limit(&devices->cpus);
	if (!limit)
		return -ENOENT;
	if (!(devices->by_cpu = calloc(limit, sizeof(*devices->by_cpu))))
		return -ENOMEM;
	for (; devices->cpu_limit < limit; devices->cpu_limit++) {
		atomic_init(&devices->by_cpu[devices->cpu_limit].fd, -1);
		pthread_mutex_init(&devices->by_cpu[devices->cpu_limit].opening, NULL);
	}
	return open_each(devices, fault);
}

int devices_open(const char *root, const char *sysfs, struct devices **out, struct fault *fault) {
	*fault = (struct fault){.error = -ENOMEM, .access = FAULT_OPEN};
	struct devices *devices = calloc(1, sizeof(*devices));
	if (!devices)
		return -ENOMEM;
	devices->root_fd = -1;
	devices->sysfs = sysfs;
	fault->error = set_up(devices, root, fault);
	if (fault->error < 0)
		devices_close(devices);
	else
		*out = devices;
	return fault->error;
}

void devices_close(struct devices *devices) {
	if (!devices)
		return;
	for (unsigned cpu = 0; cpu < devices->cpu_limit; cpu++) {
		if (devices->by_cpu[cpu].fd >= 0)
			close(devices->by_cpu[cpu].fd);
		pthread_mutex_destroy(&devices->by_cpu[cpu].opening);
	}
	close_fd(&devices->root_fd);
	free(devices->by_cpu);
	free(devices->root);
	free(devices);
}
