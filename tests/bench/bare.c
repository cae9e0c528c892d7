#include "tests/bench/bare.h"

#include <linux/perf_event.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "tests/bench/probe.h"

#define CALL_SIZE 12
#define REPLY_SIZE 112

struct bare_group bare_group_open(pid_t tid, int cpu) {
	static const uint64_t events[N_BARE_EVENTS] = {PERF_COUNT_SW_CPU_CLOCK, PERF_COUNT_SW_PAGE_FAULTS,
	                                               PERF_COUNT_SW_CONTEXT_SWITCHES, PERF_COUNT_SW_CPU_MIGRATIONS};
	struct bare_group group = {{-1}};
	for (size_t i = 0; i < N_BARE_EVENTS; i++) {
		struct perf_event_attr attr = {
			.size = sizeof(attr),
			.type = PERF_TYPE_SOFTWARE,
			.config = events[i],
			.disabled = i == 0,
			.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
		};
		group.fds[i] =
			(int)must(syscall(SYS_perf_event_open, &attr, cpu < 0 ? tid : -1, cpu, group.fds[0], 0), "perf_event_open");
	}
	must(ioctl(group.fds[0], PERF_EVENT_IOC_ENABLE, 0), "enabling counters");
	return group;
}

void bare_group_read(const struct bare_group *group) {
	uint64_t values[3 + N_BARE_EVENTS];
	must(read(group->fds[0], values, sizeof(values)), "reading counters");
}

void bare_group_close(struct bare_group *group) {
	for (size_t i = N_BARE_EVENTS; i--;)
		close_fd(&group->fds[i]);
}

static _Noreturn void serve(int fd, int counted_cpu) {
	int epoll_fd = (int)must(epoll_create1(0), "epoll_create1");
	struct epoll_event event = {.events = EPOLLIN};
	struct bare_group group = {{-1, -1, -1, -1}};
	char message[REPLY_SIZE] = {0};
	pid_t client = getppid();
	must(epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
	while (epoll_wait(epoll_fd, &event, 1, -1) > 0 && read(fd, message, sizeof(message)) > 0) {
		if (message[0] == BARE_OPEN)
			group = bare_group_open(client, counted_cpu);
		else if (message[0] == BARE_READ)
			bare_group_read(&group);
		else if (message[0] == BARE_CLOSE)
			bare_group_close(&group);
		must(write(fd, message, sizeof(message)), "replying");
	}
	_exit(EXIT_SUCCESS);
}

struct bare_server bare_server_start(int server_cpu, int counted_cpu) {
	int ends[2];
	must(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), "socketpair");
	pid_t pid = start_child(NULL);
	close(ends[!pid]);
	if (!pid) {
		pin_to(server_cpu);
		serve(ends[0], counted_cpu);
	}
	return (struct bare_server){pid, ends[1]};
}

void bare_server_call(const struct bare_server *server, enum bare_call call) {
	char message[REPLY_SIZE] = {(char)call};
	if (write(server->fd, message, CALL_SIZE) != CALL_SIZE || read(server->fd, message, REPLY_SIZE) != REPLY_SIZE)
		errx(EXIT_FAILURE, "the bare server has ended");
}

void bare_server_stop(struct bare_server *server) {
	end_child(server->pid);
	close_fd(&server->fd);
}
