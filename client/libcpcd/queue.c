#include "client/libcpcd/queue.h"

#include <sys/eventfd.h>

#include "client/libcpcd/failure.h"

void nowait_queue_init(struct nowait_queue *queue) {
	*queue = (struct nowait_queue){.answered_fd = -1, .poll_fd = -1};
	STAILQ_INIT(&queue->entries);
}

void nowait_queue_finish(struct nowait_queue *queue) {
	close_fd(&queue->answered_fd);
	close_fd(&queue->poll_fd);
}

void nowait_advance(struct nowait_queue *queue, bool wait) {
	for (struct nowait_entry *entry; (entry = STAILQ_FIRST(&queue->entries));) {
		entry->result = entry->advance(entry, wait);
		if (entry->result == -EAGAIN)
			return;
		if (entry->result < 0)
			entry->failure = *last_failure();
		STAILQ_REMOVE_HEAD(&queue->entries, link);
		entry->state = NOWAIT_ANSWERED;
		if (!queue->n_answered++ && queue->answered_fd >= 0)
			eventfd_write(queue->answered_fd, 1);
	}
}

void nowait_forget(struct nowait_queue *queue, struct nowait_entry *entry) {
	if (entry->state == NOWAIT_QUEUED)
		nowait_advance(queue, true);
	eventfd_t ignored;
	if (entry->state == NOWAIT_ANSWERED && !--queue->n_answered && queue->answered_fd >= 0)
		eventfd_read(queue->answered_fd, &ignored);
	entry->state = NOWAIT_IDLE;
}
