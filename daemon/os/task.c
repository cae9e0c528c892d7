#include "daemon/os/task.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define PF_EXITING 0x4

static int last_error(void) {
	return errno == ENOENT || errno <= 0 ? -ESRCH : -errno;
}

static int open_directory(int dir_fd, const char *parent, pid_t tid) {
	char path[32];
	snprintf(path, sizeof(path), "%s/%d", parent, tid);
	int fd = openat(dir_fd, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 ? last_error() : fd;
}

static size_t parse_ids(const char *text, unsigned *ids, size_t n_ids) {
	size_t n = 0;
	for (char *end; n < n_ids; text = end, n++) {
		ids[n] = (unsigned)strtoul(text, &end, 10);
		if (end == text)
			break;
	}
	return n;
}

/* The kernel writes a newline as \n, and doubles a backslash. */
static void unescape_name(const char *text, char *name, size_t size) {
	size_t length = 0;
	for (; *text && *text != '\n' && length + 1 < size; text++) {
		bool is_escape = text[0] == '\\' && (text[1] == 'n' || text[1] == '\\');
		text += is_escape;
		name[length++] = (char)(is_escape && *text == 'n' ? '\n' : *text);
	}
	name[length] = '\0';
}

/* Gives whether the line was the last of those that we need. */
static bool parse_status_line(char *line, struct task_status *status) {
	char *value = strchr(line, '\t');
	if (!value)
		return false;
	*value++ = '\0';
	if (!strcmp(line, "Name:"))
		unescape_name(value, status->name, sizeof(status->name));
	else if (!strcmp(line, "State:"))
		status->state = value[0];
	else if (!strcmp(line, "Tgid:"))
		status->pid = (pid_t)strtol(value, NULL, 10);
	else if (!strcmp(line, "Uid:"))
		parse_ids(value, status->uids, ARRAY_SIZE(status->uids));
	else if (!strcmp(line, "Gid:"))
		parse_ids(value, status->gids, ARRAY_SIZE(status->gids));
	else if (!strcmp(line, "NStgid:"))
		parse_ids(value, (unsigned *)status->pids, ARRAY_SIZE(status->pids));
	else if (!strcmp(line, "NSpid:"))
		status->n_levels = parse_ids(value, (unsigned *)status->tids, ARRAY_SIZE(status->tids));
	else if (!strcmp(line, "Threads:"))
		status->n_threads = strtoul(value, NULL, 10);
	else if (!strcmp(line, "CapPrm:"))
		status->permitted_caps = strtoull(value, NULL, 16);
	else if (!strcmp(line, "CapEff:"))
		status->effective_caps = strtoull(value, NULL, 16);
	return !strcmp(line, "CapEff:");
}

/* A line that fills the buffer, as a long list of groups can, is none that we need, and its tail has no tab. */
static bool parse_status(int fd, struct task_status *status) {
	char text[4096];
	size_t n_kept = 0;
	for (ssize_t size; (size = read(fd, text + n_kept, sizeof(text) - n_kept)) > 0;) {
		char *line = text, *end = text + n_kept + size;
		for (char *stop; (stop = memchr(line, '\n', (size_t)(end - line))); line = stop + 1) {
			*stop = '\0';
			if (parse_status_line(line, status))
				return true;
		}
		n_kept = (size_t)(end - line) % sizeof(text);
		memmove(text, line, n_kept);
	}
	return false;
}

int task_read_status(int dir_fd, struct task_status *status) {
	*status = (struct task_status){.n_levels = 1};
	int fd = openat(dir_fd, "status", O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return last_error();
	struct stat owner;
	if (fstat(fd, &owner) < 0) {
		close(fd);
		return -ENOMEM;
	}
	bool complete = parse_status(fd, status);
	close(fd);
	/* The kernel gives the files of a task that is not dumpable to root. */
	status->is_dumpable = owner.st_uid == status->uids[1];
	return complete && status->pid ? 0 : -ESRCH;
}

ino_t task_namespace(int dir_fd, const char *name) {
	char link[64];
	ssize_t length = readlinkat(dir_fd, name, link, sizeof(link) - 1);
	link[length > 0 ? length : 0] = '\0';
	const char *number = strchr(link, '[');
	return number ? strtoull(number + 1, NULL, 10) : 0;
}

int task_open(pid_t tid, struct task *task) {
	int fd = open_directory(AT_FDCWD, "/proc", tid);
	task->dir_fd = fd < 0 ? -1 : fd;
	int r = fd < 0 ? fd : task_read_status(fd, &task->status);
	if (r < 0) {
		task_close(task);
		return r;
	}
	task->pid = task->status.pid;
	task->tid = tid;
	task->user_namespace = task_namespace(fd, "ns/user");
	return 0;
}

void task_close(struct task *task) {
	close_fd(&task->dir_fd);
}

int task_open_thread(const struct task *task, pid_t tid) {
	return open_directory(task->dir_fd, "task", tid);
}

static int compare_tids(const void *a, const void *b) {
	return *(const pid_t *)a - *(const pid_t *)b;
}

int tid_list_add(struct tid_list *list, pid_t tid) {
	int r = array_reserve(&list->tids, &list->capacity, list->n_tids + 1, sizeof(tid));
	if (r == 0)
		list->tids[list->n_tids++] = tid;
	return r;
}

int task_list(int dir_fd, const char *path, struct tid_list *list) {
	list->n_tids = 0;
	int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return last_error();
	DIR *directory = fdopendir(fd);
	if (!directory) {
		close(fd);
		return -ENOMEM;
	}
	int r = 0;
	for (const struct dirent *entry; r == 0 && (entry = readdir(directory));) {
		pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);
		if (tid > 0)
			r = tid_list_add(list, tid);
	}
	closedir(directory);
	if (!list->n_tids)
		return r < 0 ? r : -ESRCH;
	qsort(list->tids, list->n_tids, sizeof(pid_t), compare_tids);
	return r;
}

bool tid_list_has(const struct tid_list *list, pid_t tid) {
	return list->n_tids && bsearch(&tid, list->tids, list->n_tids, sizeof(tid), compare_tids);
}

static bool read_state(int dir_fd, char *state, unsigned long *flags) {
	char text[1024];
	const char *field = read_text_at(dir_fd, "stat", text, sizeof(text)) == 0 ? strrchr(text, ')') : NULL;
	if (!field || !field[1])
		return false;
	*state = field[2];
	for (int i = 0; field && i < 7; i++)
		field = strchr(field + 1, ' ');
	*flags = field ? strtoul(field, NULL, 10) : 0;
	return true;
}

bool task_is_busy(int dir_fd) {
	char state;
	unsigned long flags;
	return read_state(dir_fd, &state, &flags) && (state == 'R' || state == 'D');
}

bool task_has_exited(int dir_fd) {
	char state;
	unsigned long flags;
	return !read_state(dir_fd, &state, &flags) || flags & PF_EXITING;
}

/* Root can give up its ids without an exec, and then does so for the real one too. */
static bool was_set_id(const unsigned *before, const unsigned *now, bool was_root) {
	return now[1] != before[1] && (!was_root || now[1] != now[0]);
}

bool task_ran_privileged(const struct task *task) {
	struct task_status now;
	if (!task_has_exited(task->dir_fd))
		return true;
	if (task_read_status(task->dir_fd, &now) < 0)
		return false;
	/* It has exited since, but a zombie keeps its credentials. */
	const struct task_status *before = &task->status;
	return was_set_id(before->uids, now.uids, !before->uids[1]) ||
	       was_set_id(before->gids, now.gids, !before->uids[1]) ||
	       (now.permitted_caps & ~before->permitted_caps &&
	        task_namespace(task->dir_fd, "ns/user") == task->user_namespace);
}
