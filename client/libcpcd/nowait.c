/* Samples that do not wait, and the descriptor that tells of their answers. */
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "client/libcpcd/failure.h"
#include "client/libcpcd/sample.h"

static int advance_sample(struct nowait_entry *entry, bool wait) {
	struct cpcd_binding *binding = CONTAINER_OF(entry, struct cpcd_binding, nowait);
	struct cpcd_client *client = binding->client;
	for (;; entry->first_page = false) {
		int r;
		if (!client->queue.in_flight) {
			Cpcd__BindingId id;
			Cpcd__Call call =
				binding_call(binding, entry->first_page ? CPCD__CALL__BODY_SAMPLE : CPCD__CALL__BODY_MORE_ROWS, &id);
			if ((r = channel_send(&client->channel, &call)) < 0)
				return r;
		}
		const Cpcd__Reply *reply;
		r = channel_receive(&client->channel, wait, NULL, &reply);
		client->queue.in_flight = r == -EAGAIN;
		if (r < 0)
			return r;
		if (reply->body_case != CPCD__REPLY__BODY_SAMPLE)
			return channel_reject_reply(&client->channel);
		if ((r = sample_store(binding, entry->answer, reply->sample, entry->first_page)) < 0 ||
		    !reply->sample->more_rows)
			return r;
	}
}

static int ask_or_collect(struct cpcd_binding *binding, struct cpcd_buf *buf) {
	struct nowait_entry *entry = &binding->nowait;
	if (entry->state == NOWAIT_IDLE) {
		entry->state = NOWAIT_QUEUED;
		entry->advance = advance_sample;
		entry->first_page = true;
		STAILQ_INSERT_TAIL(&binding->client->queue.entries, entry, link);
	}
	nowait_advance(&binding->client->queue, false);
	if (entry->state == NOWAIT_QUEUED)
		return fail(EAGAIN, "cpcd has not answered yet; call again when cpcd_client_fd() is readable");
	nowait_forget(&binding->client->queue, &binding->nowait);
	if (entry->result < 0)
		*last_failure() = entry->failure;
	else
		buf_move(buf, entry->answer);
	return entry->result;
}

static int provide_answer_buf(struct cpcd_binding *binding) {
	if (binding->nowait.answer)
		return 0;
	struct cpcd_buf *none = NULL, *answer = buf_alloc(binding->n_requests);
	if (answer && !atomic_compare_exchange_strong(&binding->nowait.answer, &none, answer))
		cpcd_buf_free(answer);
	return binding->nowait.answer ? 0 : fail_no_memory();
}

int cpcd_sample_nowait(struct cpcd_binding *binding, struct cpcd_buf *buf) {
	int direct = sample_directly(binding, buf);
	if (direct == SAMPLE_NEEDS_DAEMON && provide_answer_buf(binding) < 0)
		return -ENOMEM;
	int r = direct < 0 ? direct : client_lock(binding->client);
	if (r < 0)
		return r;
	/* An answer that is on its way must be collected, or the descriptor would stay readable. It is older than the
	 * direct sample, so that is the one to keep. */
	if (direct == SAMPLE_NEEDS_DAEMON)
		r = ask_or_collect(binding, buf);
	else if (binding->nowait.state != NOWAIT_IDLE)
		r = ask_or_collect(binding, binding->scratch);
	client_unlock(binding->client);
	return r;
}

static int watch(int poll_fd, int fd) {
	struct epoll_event event = {.events = EPOLLIN};
	return epoll_ctl(poll_fd, EPOLL_CTL_ADD, fd, &event);
}

static int open_poll_fd(struct nowait_queue *queue, int socket_fd) {
	if ((queue->answered_fd = eventfd(queue->n_answered > 0, EFD_CLOEXEC | EFD_NONBLOCK)) >= 0 &&
	    (queue->poll_fd = epoll_create1(EPOLL_CLOEXEC)) >= 0 && watch(queue->poll_fd, queue->answered_fd) == 0 &&
	    watch(queue->poll_fd, socket_fd) == 0)
		return queue->poll_fd;
	int error = errno;
	nowait_queue_finish(queue);
	return fail(error, "cannot make a descriptor to poll (%s); raise the limit on open files", strerror(error));
}

int cpcd_client_fd(struct cpcd_client *client) {
	int r = client ? client_lock(client) : fail_null_argument();
	if (r < 0)
		return r;
	r = client->queue.poll_fd >= 0 ? client->queue.poll_fd : open_poll_fd(&client->queue, client->channel.fd);
	client_unlock(client);
	return r;
}
