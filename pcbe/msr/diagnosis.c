#include "pcbe/msr/diagnosis.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

/* Empty if it cannot be read. */
static void read_setting(const char *sysfs, const char *file, char *text, size_t size) {
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/%s", sysfs, file);
	if (read_text_at(AT_FDCWD, path, text, size) < 0)
		text[0] = '\0';
}

/* The driver gives EPERM for both causes, and checks lockdown first. */
static void diagnose_forbidden_write(const char *sysfs, struct pcbe_note *note) {
	char lockdown[64], allow_writes[16];
	read_setting(sysfs, "kernel/security/lockdown", lockdown, sizeof(lockdown));
	read_setting(sysfs, "module/msr/parameters/allow_writes", allow_writes, sizeof(allow_writes));
	bool locked_down = lockdown[0] && !strstr(lockdown, "[none]");
	if (!locked_down && !strcmp(allow_writes, "off"))
		note_fill(note, "writes-off", "write 'on' to /sys/module/msr/parameters/allow_writes, or use the perf back end",
		          "the msr driver refuses all writes, because msr.allow_writes=off");
	else
		note_fill(note, "lockdown", "use the perf back end, or boot without lockdown (Secure Boot usually turns it on)",
		          locked_down || allow_writes[0] ? "kernel lockdown forbids writing MSRs"
		                                         : "writing MSRs is forbidden (EPERM), most likely by kernel lockdown");
}

static void diagnose_open(const struct fault *fault, const char *root, struct pcbe_note *note) {
	switch (-fault->error) {
	case ENOENT:
		note_fill(note, "no-module",
		          "if this machine has hardware counters, run 'modprobe msr', or pass the devices into the container",
		          "there is no %s/N/msr: the msr module is not loaded, or its devices are hidden from cpcd", root);
		break;
	case EACCES:
	case EPERM:
		note_fill(note, "no-permission",
		          "run cpcd as root with CAP_SYS_RAWIO; under systemd, add DeviceAllow=char-cpu/msr rw",
		          "cpcd (uid %u) has no permission to open %s/%u/msr (%s)", geteuid(), root, fault->cpu,
		          strerror(-fault->error));
		break;
	case EWOULDBLOCK:
		note_fill(note, "devices-busy", "use that daemon, or stop it first",
		          "another cpcd is already running on the devices in %s, and holds their lock", root);
		break;
	case EMFILE:
		note_fill(note, "device-error", "raise cpcd's limit on descriptors (LimitNOFILE=)",
		          "cpcd ran out of descriptors at %s/%u/msr; it needs one for each CPU", root, fault->cpu);
		break;
	default:
		note_fill(note, "device-error",
		          "let device-root name the msr driver's own folders, with no symbolic link inside",
		          "cannot open %s/%u/msr: %s", root, fault->cpu, strerror(-fault->error));
	}
}

void diagnose_fault(const struct fault *fault, const char *device_root, const char *sysfs, struct pcbe_note *note) {
	const char *access = fault->access == FAULT_WRITE ? "writing" : "reading";
	if (fault->error == -ENXIO)
		note_fill(note, "cpu-offline", "bring it online with 'chcpu -e', or count on another CPU", "CPU %u is offline",
		          fault->cpu);
	/* A CPU that was offline at the start is opened by its first read. */
	else if (fault->access == FAULT_OPEN || (fault->access == FAULT_READ && fault->error == -EPERM))
		diagnose_open(fault, device_root, note);
	else if (fault->error == -EPERM)
		diagnose_forbidden_write(sysfs, note);
	else if (fault->error == -EIO)
		note_fill(note, "register-fault",
		          "in a virtual machine, turn on its virtual PMU; otherwise use the perf back end",
		          "%s MSR %#x on CPU %u faults (EIO), although CPUID shows that register", access, fault->address,
		          fault->cpu);
	else
		note_fill(note, "device-error", "see the kernel's log, or use the perf back end",
		          "%s MSR %#x through %s/%u/msr failed: %s", access, fault->address, device_root, fault->cpu,
		          strerror(-fault->error));
}
