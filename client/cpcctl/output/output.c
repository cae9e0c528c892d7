#include "client/cpcctl/output/output.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "client/cpcctl/message.h"

static int fail_output(struct output *output) {
	bool left = output->may_be_left && errno == EPIPE;
	if (!output->failed && !left)
		complain("cannot write to %s: %s", output->name, strerror(errno));
	output->failed = true;
	return left ? -EPIPE : -EIO;
}

/* Leaves the cause in errno. A file that we opened gets its next block now, which a full disk refuses. */
static bool takes_writes(int fd, bool ours) {
	struct stat status;
	if (fstat(fd, &status) < 0)
		return false;
	if (S_ISREG(status.st_mode) && ours)
		return fallocate(fd, FALLOC_FL_KEEP_SIZE, status.st_size, 1) == 0 || (errno != ENOSPC && errno != EDQUOT);
	return S_ISSOCK(status.st_mode) || isatty(fd) || write(fd, "", 0) == 0;
}

/* Leaves a file's contents, since what was to replace them may yet fail. */
static int open_file(struct output *output, bool append) {
	int flags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY | (append ? O_APPEND : 0);
	int fd = open(output->name, flags | O_EXCL, 0666);
	output->is_new = fd >= 0;
	fd = fd >= 0 ? fd : open(output->name, flags, 0666);
	struct stat status;
	output->holds_old = fd >= 0 && !append && fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
	return fd;
}

int output_open(struct output *output, const char *path, bool append, int standard_fd) {
	const char *fd_name = standard_fd == STDOUT_FILENO   ? "standard output"
	                      : standard_fd == STDERR_FILENO ? "standard error"
	                                                     : "the descriptor of --log-fd";
	*output = (struct output){.name = path ? path : fd_name};
	int fd = path ? open_file(output, append) : fcntl(standard_fd, F_DUPFD_CLOEXEC, 0);
	if (fd < 0 || !takes_writes(fd, path != NULL) || !(output->file = fdopen(fd, "w"))) {
		fail_output(output);
		close_fd(&fd);
		return -EIO;
	}
	setvbuf(output->file, NULL, _IOFBF, 0);
	return 0;
}

int output_flush(struct output *output) {
	int fd = fileno(output->file), r = fflush(output->file) != 0 || ferror(output->file) ? fail_output(output) : 0;
	if (output->holds_old && ftruncate(fd, lseek(fd, 0, SEEK_CUR)) < 0)
		r = fail_output(output);
	output->holds_old = output->is_new = false;
	return r;
}

int output_close(struct output *output) {
	if (!output->file)
		return 0;
	bool is_unused = (output->holds_old || output->is_new) && ftello(output->file) == 0;
	if (is_unused && output->is_new)
		unlink(output->name);
	int r = is_unused ? 0 : output_flush(output);
	if (fclose(output->file) != 0)
		r = fail_output(output);
	output->file = NULL;
	return r;
}
