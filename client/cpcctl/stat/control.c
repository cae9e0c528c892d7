#include "client/cpcctl/stat/control.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>

#include "client/cpcctl/message.h"

static int open_end(const char *name, bool is_fifo, int wrong_access, int *fd) {
	uint64_t number;
	if (!is_fifo && parse_argument("--control fd:", name, 0, INT_MAX, &number) < 0)
		return -EINVAL;
	/* With both ends of a FIFO we wait for nobody, and writers may come and go. */
	*fd = is_fifo ? open(name, O_RDWR | O_CLOEXEC | O_NOCTTY) : fcntl((int)number, F_DUPFD_CLOEXEC, 0);
	struct stat status;
	if (*fd < 0 || fstat(*fd, &status) < 0)
		return fail(-EINVAL, "--control cannot use %s%s: %s; %s", is_fifo ? "" : "descriptor ", name, strerror(errno),
		            is_fifo ? "make it with mkfifo" : "open it for cpcctl to inherit");
	if (is_fifo && !S_ISFIFO(status.st_mode))
		return fail(-EINVAL, "--control: %s is not a FIFO; make one with mkfifo", name);
	if ((fcntl(*fd, F_GETFL) & O_ACCMODE) == wrong_access)
		return fail(-EINVAL,
		            "--control: descriptor %s is open the wrong way; orders are read from the first, and "
		            "acknowledged on the second",
		            name);
	return 0;
}

int control_open(struct control *control, const char *spec) {
	*control = (struct control){-1, -1};
	if (!spec)
		return 0;
	bool is_fifo = strncmp(spec, "fifo:", 5) == 0;
	if (!is_fifo && strncmp(spec, "fd:", 3) != 0)
		return fail(-EINVAL, "--control takes fd:N[,N] or fifo:PATH[,PATH], not '%s'", spec);
	char *copy = must(strdup(strchr(spec, ':') + 1)), *second = copy;
	int r = open_end(strsep(&second, ","), is_fifo, O_WRONLY, &control->fd);
	if (r == 0 && second && *second)
		r = open_end(second, is_fifo, O_RDONLY, &control->ack_fd);
	free(copy);
	return r;
}

void control_close(struct control *control) {
	close_fd(&control->fd);
	close_fd(&control->ack_fd);
}

static bool is_ready(int fd, short event) {
	return poll(&(struct pollfd){.fd = fd, .events = event}, 1, 0) > 0;
}

/* Programs end an order with a newline, a NUL, both, or nothing. */
static void read_order(struct control *control, char *order, size_t size) {
	size_t length = 0;
	for (char next; length + 1 < size && is_ready(control->fd, POLLIN);) {
		if (read(control->fd, &next, 1) != 1)
			close_fd(&control->fd);
		else if (next && next != '\n' && next != '\r')
			order[length++] = next;
		else if (length)
			break;
	}
	order[length] = '\0';
}

enum control_order control_next(struct control *control, struct notes *notes) {
	static const char *const orders[] = {"", "enable", "disable", "ping"};
	char order[64];
	read_order(control, order, sizeof(order));
	for (size_t i = 0; i < ARRAY_SIZE(orders); i++)
		if (strcasecmp(order, orders[i]) == 0)
			return (enum control_order)i;
	notes_add(notes, "--control did nothing for '%s'; it takes enable, disable and ping, for all events at once",
	          order);
	return CONTROL_PING;
}

void control_acknowledge(struct control *control, struct notes *notes) {
	/* perf sends the NUL too, and programs read five bytes. */
	static const char ack[] = "ack\n";
	if (control->ack_fd >= 0 && (!is_ready(control->ack_fd, POLLOUT) || write(control->ack_fd, ack, sizeof(ack)) < 0))
		notes_add(notes, "nobody read some acknowledgements of --control");
}
