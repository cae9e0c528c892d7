#include "pcbe/msr/record.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

struct record_file {
	struct record_header header;
	struct record_entry entries[];
};

struct record {
	int dir_fd;
	char name[32];
	struct record_file *file;
	size_t size;
	bool published;
};

static size_t file_size(size_t n_entries) {
	return sizeof(struct record_file) + n_entries * sizeof(struct record_entry);
}

static bool has_claims(const struct record_entry *entry) {
	uint64_t any = entry->gates;
	for (size_t i = 0; i < PIC_LIMIT; i++)
		any |= entry->pics[i].held | entry->pics[i].next;
	for (size_t i = 0; i < EXTRA_LIMIT; i++)
		any |= entry->extras[i].held | entry->extras[i].next;
	return any;
}

/* FNV-1a, so that daemons on different devices can share a state directory. */
static uint64_t hash_path(const char *path) {
	uint64_t hash = UINT64_C(0xcbf29ce484222325);
	for (; *path; path++)
		hash = (hash ^ (unsigned char)*path) * UINT64_C(0x100000001b3);
	return hash;
}

static bool only_we_can_write(const struct stat *status) {
	return status->st_uid == geteuid() && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

static int refuse_directory(const char *state_dir, int error, struct pcbe_note *note) {
	note_fill(note, "state-dir", "let state-dir name a directory, not a symbolic link, that cpcd alone can write",
	          "cannot keep the record of PICs in the state directory %s: %s", state_dir,
	          error == -EPERM     ? "another user owns it or can write to it"
	          : error == -ENOTDIR ? "it is a symbolic link, or not a directory"
	                              : strerror(-error));
	return error;
}

static int open_directory(const char *state_dir, struct record *record) {
	/* The kernel would follow a link that has a slash after it. */
	size_t length = strlen(state_dir);
	while (length > 1 && state_dir[length - 1] == '/')
		length--;
	char *path = strndup(state_dir, length);
	if (!path)
		return -ENOMEM;
	if (mkdir(path, 0755) == 0 || errno == EEXIST)
		record->dir_fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;
	int r = record->dir_fd < 0 || fstat(record->dir_fd, &status) < 0 ? -errno : only_we_can_write(&status) ? 0 : -EPERM;
	free(path);
	return r;
}

static int map_new_file(struct record *record, const char *name) {
	unlinkat(record->dir_fd, name, 0);
	int fd = openat(record->dir_fd, name, O_RDWR | O_CREAT | O_EXCL | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (fd < 0)
		return -errno;
	/* A store into a hole of a full file system would kill the daemon. */
	int r = -posix_fallocate(fd, 0, (off_t)record->size);
	void *mapping = r < 0 ? MAP_FAILED : mmap(NULL, record->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (mapping != MAP_FAILED)
		record->file = mapping;
	else if (r == 0)
		r = -errno;
	close(fd);
	return r;
}

static void label(struct record_file *file, const struct cpu_list *cpus, const struct pcbe *pcbe) {
	struct record_header *header = &file->header;
	memcpy(header->magic, RECORD_MAGIC, sizeof(header->magic));
	header->version = RECORD_VERSION;
	if (read_text_at(AT_FDCWD, "/proc/sys/kernel/random/boot_id", header->boot_id, sizeof(header->boot_id)) < 0)
		memset(header->boot_id, 0, sizeof(header->boot_id));
	snprintf(header->processor, sizeof(header->processor), "%s", pcbe->processor);
	for (size_t i = 0; i < pcbe->pmus.n_pmus; i++)
		FOR_EACH_CPU (cpu, cpus) {
			struct record_entry *entry = &file->entries[header->n_entries++];
			snprintf(entry->pmu, sizeof(entry->pmu), "%.19s", pcbe->pmus.pmus[i]->name);
			entry->cpu = cpu;
		}
}

static bool is_void(const struct record_header *old, const struct record_header *current) {
	bool boots_known = old->boot_id[0] && current->boot_id[0];
	return (boots_known && strncmp(old->boot_id, current->boot_id, sizeof(old->boot_id)) != 0) ||
	       strncmp(old->processor, current->processor, sizeof(old->processor)) != 0;
}

static bool inherit_from(int fd, struct record_file *file) {
	struct stat status;
	struct record_header header;
	if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || !only_we_can_write(&status) ||
	    read(fd, &header, sizeof(header)) != sizeof(header) ||
	    memcmp(header.magic, RECORD_MAGIC, sizeof(header.magic)) != 0 || header.version != RECORD_VERSION ||
	    (size_t)status.st_size != file_size(header.n_entries))
		return false;
	struct record_entry old;
	while (!is_void(&header, &file->header) && read(fd, &old, sizeof(old)) == sizeof(old)) {
		if (!has_claims(&old))
			continue;
		for (size_t i = 0; i < file->header.n_entries; i++)
			if (file->entries[i].cpu == old.cpu && !strncmp(file->entries[i].pmu, old.pmu, sizeof(old.pmu)))
				file->entries[i] = old;
	}
	return true;
}

/* False if there is an earlier record, and it cannot be understood. */
static bool inherit_claims(struct record *record) {
	int fd = openat(record->dir_fd, record->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0)
		return errno == ENOENT;
	bool understood = inherit_from(fd, record->file);
	close(fd);
	return understood;
}

/* The old record stays in place until the new one holds its claims. */
static int replace_file(struct record *record, const char *state_dir, const struct cpu_list *cpus, struct pcbe *pcbe) {
	char draft[sizeof(record->name) + 4];
	snprintf(draft, sizeof(draft), "%s.new", record->name);
	int r = map_new_file(record, draft);
	if (record->file) {
		label(record->file, cpus, pcbe);
		if (!inherit_claims(record)) {
			struct pcbe_note note;
			note_fill(&note, "stale-record", "if 'cpcctl status' shows too few free PICs, reboot to clear them",
			          "%s/%s was damaged or of another version, so PICs that an earlier cpcd left running count as "
			          "someone else's",
			          state_dir, record->name);
			note_add(pcbe, &note);
		}
		r = renameat(record->dir_fd, draft, record->dir_fd, record->name) < 0 ? -errno : 0;
		record->published = r == 0;
	}
	if (r < 0)
		unlinkat(record->dir_fd, draft, 0);
	return r;
}

int record_open(const char *state_dir, const struct devices *devices, struct pcbe *pcbe, struct record **out,
                struct pcbe_note *note) {
	struct record *record = calloc(1, sizeof(*record));
	if (!record)
		return refuse_directory(state_dir, -ENOMEM, note);
	record->dir_fd = -1;
	record->size = file_size(pcbe->pmus.n_pmus * cpu_list_count(&devices->cpus));
	snprintf(record->name, sizeof(record->name), "pics-%016" PRIx64, hash_path(devices->root));
	int r;
	if ((r = open_directory(state_dir, record)) < 0 ||
	    (r = replace_file(record, state_dir, &devices->cpus, pcbe)) < 0) {
		record_close(record);
		return refuse_directory(state_dir, r, note);
	}
	*out = record;
	return 0;
}

struct record_entry *record_entries(const struct record *record) {
	return record->file->entries;
}

void record_close(struct record *record) {
	if (!record)
		return;
	if (record->file) {
		bool claims_left = false;
		for (size_t i = 0; i < record->file->header.n_entries; i++)
			claims_left |= has_claims(&record->file->entries[i]);
		if (record->published && !claims_left)
			unlinkat(record->dir_fd, record->name, 0);
		munmap(record->file, record->size);
	}
	close_fd(&record->dir_fd);
	free(record);
}
