#define FUSE_USE_VERSION 31

#include "tests/model/filesystem.h"

#include <errno.h>
#include <fcntl.h>
#include <fuse_lowlevel.h>
#include <stdio.h>
#include <string.h>
#include <sys/queue.h>

#include "tests/model/model.h"

#define HELD UINT64_MAX

/* CPU n has the inodes 4 (n + 1) + kind. */
enum node_kind {
	NODE_DIRECTORY,
	NODE_MSR,
	NODE_CPUID,
	NODE_KINDS = 4,
};

struct access {
	fuse_req_t request;
	struct cpu *cpu;
	bool is_write;
	uint32_t address;
	uint64_t value;
	uint64_t due_ns;
	TAILQ_ENTRY(access) link;
};

static const char *const file_names[] = {[NODE_MSR] = "msr", [NODE_CPUID] = "cpuid"};

static struct fuse_session *session;
static struct fuse_buf buffer;
static TAILQ_HEAD(, access) postponed = TAILQ_HEAD_INITIALIZER(postponed);
static uint64_t writes_until_hold = UINT64_MAX;

static fuse_ino_t inode_of(unsigned cpu, enum node_kind kind) {
	return ((fuse_ino_t)cpu + 1) * NODE_KINDS + kind;
}

static struct cpu *cpu_of(fuse_ino_t inode) {
	return machine.cpus[inode / NODE_KINDS - 1];
}

static enum node_kind kind_of(fuse_ino_t inode) {
	return inode == FUSE_ROOT_ID ? NODE_DIRECTORY : (enum node_kind)(inode % NODE_KINDS);
}

static struct stat status_of(fuse_ino_t inode) {
	return (struct stat){
		.st_ino = inode,
		.st_mode = kind_of(inode) == NODE_DIRECTORY ? S_IFDIR | 0755 : S_IFREG | 0600,
		.st_nlink = 1,
		.st_uid = getuid(),
		.st_gid = getgid(),
	};
}

/* 0 if there is none. An offline CPU has no directory. */
static fuse_ino_t find_child(fuse_ino_t parent, const char *name) {
	uint64_t number;
	if (parent == FUSE_ROOT_ID) {
		bool exists = parse_u64(name, &number) == 0 && number < CPU_LIMIT && machine.cpus[number];
		return exists && !machine.cpus[number]->offline ? inode_of((unsigned)number, NODE_DIRECTORY) : 0;
	}
	for (enum node_kind kind = NODE_MSR; kind <= NODE_CPUID; kind++)
		if (strcmp(name, file_names[kind]) == 0)
			return parent + kind;
	return 0;
}

static void on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name) {
	fuse_ino_t inode = find_child(parent, name);
	if (inode)
		fuse_reply_entry(request, &(struct fuse_entry_param){.ino = inode, .attr = status_of(inode)});
	else
		fuse_reply_err(request, ENOENT);
}

static void on_getattr(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file) {
	(void)file;
	struct stat status = status_of(inode);
	fuse_reply_attr(request, &status, 3600);
}

static void on_readdir(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset, struct fuse_file_info *file) {
	(void)file;
	char entries[4096], number[16];
	size_t used = 0, room = min_u64(size, sizeof(entries));
	bool root = inode == FUSE_ROOT_ID;
	for (unsigned i = (unsigned)offset; i < (root ? CPU_LIMIT : 2); i++) {
		if (root && (!machine.cpus[i] || machine.cpus[i]->offline))
			continue;
		snprintf(number, sizeof(number), "%u", i);
		const char *name = root ? number : file_names[NODE_MSR + i];
		struct stat status = status_of(find_child(inode, name));
		size_t length = fuse_add_direntry(request, entries + used, room - used, name, &status, i + 1);
		if (length > room - used)
			break;
		used += length;
	}
	fuse_reply_buf(request, entries, used);
}

static void on_open(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file) {
	int error = kind_of(inode) == NODE_MSR ? cpu_of(inode)->errors[OPERATION_OPEN] : 0;
	file->direct_io = 1;
	if (error)
		fuse_reply_err(request, error);
	else
		fuse_reply_open(request, file);
}

static void answer(struct access *access) {
	int result = access->is_write ? cpu_write(access->cpu, access->address, access->value)
	                              : cpu_read(access->cpu, access->address, &access->value);
	if (result < 0)
		fuse_reply_err(access->request, -result);
	else if (access->is_write)
		fuse_reply_write(access->request, sizeof(access->value));
	else
		fuse_reply_buf(access->request, (const char *)&access->value, sizeof(access->value));
}

static void submit(struct access access) {
	if (access.is_write && writes_until_hold == 0)
		access.due_ns = HELD;
	else if (access.cpu->delay_ns)
		access.due_ns = monotonic_ns() + access.cpu->delay_ns;
	if (access.is_write && writes_until_hold)
		writes_until_hold--;
	if (!access.due_ns) {
		answer(&access);
		return;
	}
	struct access *copy = malloc(sizeof(*copy));
	if (!copy) {
		fuse_reply_err(access.request, ENOMEM);
		return;
	}
	*copy = access;
	TAILQ_INSERT_TAIL(&postponed, copy, link);
}

static void on_read(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset, struct fuse_file_info *file) {
	(void)file;
	uint32_t registers[4];
	struct cpu *cpu = cpu_of(inode);
	if (size != (kind_of(inode) == NODE_MSR ? sizeof(uint64_t) : sizeof(registers))) {
		fuse_reply_err(request, EINVAL);
	} else if (kind_of(inode) == NODE_MSR) {
		submit((struct access){.request = request, .cpu = cpu, .address = (uint32_t)offset});
	} else if (cpu->offline) {
		fuse_reply_err(request, ENXIO);
	} else {
		cpuid_read(cpu, (uint32_t)offset, (uint32_t)(offset >> 32), registers);
		fuse_reply_buf(request, (const char *)registers, sizeof(registers));
	}
}

static void on_write(fuse_req_t request, fuse_ino_t inode, const char *data, size_t size, off_t offset,
                     struct fuse_file_info *file) {
	(void)file;
	struct access access = {.request = request, .cpu = cpu_of(inode), .is_write = true, .address = (uint32_t)offset};
	if (kind_of(inode) != NODE_MSR || size != sizeof(access.value)) {
		fuse_reply_err(request, EINVAL);
		return;
	}
	memcpy(&access.value, data, size);
	submit(access);
}

int filesystem_mount(const char *directory) {
	static const struct fuse_lowlevel_ops operations = {
		.lookup = on_lookup,
		.getattr = on_getattr,
		.readdir = on_readdir,
		.open = on_open,
		.read = on_read,
		.write = on_write,
	};
	/* With auto_unmount, fusermount3 stays behind to unmount if the model is killed. */
	char *words[] = {"register-model", "-o", "auto_unmount,fsname=register-model"};
	struct fuse_args arguments = FUSE_ARGS_INIT(ARRAY_SIZE(words), words);
	session = fuse_session_new(&arguments, &operations, sizeof(operations), NULL);
	fuse_opt_free_args(&arguments);
	if (!session)
		return -ENOMEM;
	if (fuse_session_mount(session, directory) != 0) {
		fuse_session_destroy(session);
		return -EIO;
	}
	/* A request can be withdrawn between the poll and the read. */
	fcntl(fuse_session_fd(session), F_SETFL, O_NONBLOCK);
	return fuse_session_fd(session);
}

bool filesystem_serve(void) {
	int size = fuse_session_receive_buf(session, &buffer);
	if (size > 0)
		fuse_session_process_buf(session, &buffer);
	return size > 0 || size == -EINTR || size == -EAGAIN;
}

/* Ends the postponed accesses that are due from `first_ns` to `last_ns`. Gives the earliest time among the rest. */
static uint64_t finish_postponed(uint64_t first_ns, uint64_t last_ns, bool fail) {
	uint64_t next_ns = UINT64_MAX;
	for (struct access *access = TAILQ_FIRST(&postponed), *next; access; access = next) {
		next = TAILQ_NEXT(access, link);
		if (access->due_ns < first_ns || access->due_ns > last_ns) {
			next_ns = min_u64(next_ns, access->due_ns);
			continue;
		}
		if (fail)
			fuse_reply_err(access->request, EIO);
		else
			answer(access);
		TAILQ_REMOVE(&postponed, access, link);
		free(access);
	}
	return next_ns;
}

uint64_t filesystem_answer_due(void) {
	return finish_postponed(0, monotonic_ns(), false);
}

void filesystem_hold_after(uint64_t n_writes) {
	writes_until_hold = n_writes;
}

bool filesystem_is_holding(void) {
	const struct access *access;
	TAILQ_FOREACH (access, &postponed, link)
		if (access->due_ns == HELD)
			return true;
	return false;
}

void filesystem_drop_held(void) {
	writes_until_hold = UINT64_MAX;
	finish_postponed(HELD, HELD, true);
}

void filesystem_unmount(void) {
	finish_postponed(0, HELD, true);
	fuse_session_unmount(session);
	fuse_session_destroy(session);
	free(buffer.mem);
}
