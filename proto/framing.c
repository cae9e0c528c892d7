#include "proto/framing.h"

#include <errno.h>
#include <stdalign.h>
#include <string.h>
#include <sys/socket.h>

size_t framing_size(const ProtobufCMessage *message) {
	return FRAMING_HEADER_SIZE + protobuf_c_message_get_packed_size(message);
}

size_t framing_pack(const ProtobufCMessage *message, uint8_t *out) {
	size_t length = protobuf_c_message_pack(message, out + FRAMING_HEADER_SIZE);
	for (size_t i = 0; i < FRAMING_HEADER_SIZE; i++)
		out[i] = (uint8_t)(length >> (24 - 8 * i));
	return FRAMING_HEADER_SIZE + length;
}

static ssize_t send_with_fds(int socket_fd, const uint8_t *bytes, size_t size, const int *fds, size_t n_fds) {
	alignas(struct cmsghdr) char control[CMSG_SPACE(REPLY_FDS_MAX * sizeof(int))] = {0};
	struct iovec data = {(void *)bytes, size};
	struct msghdr message = {
		.msg_iov = &data,
		.msg_iovlen = 1,
		.msg_control = control,
		.msg_controllen = CMSG_SPACE(n_fds * sizeof(int)),
	};
	struct cmsghdr *rights = (struct cmsghdr *)(void *)control;
	rights->cmsg_level = SOL_SOCKET;
	rights->cmsg_type = SCM_RIGHTS;
	rights->cmsg_len = CMSG_LEN(n_fds * sizeof(int));
	memcpy(CMSG_DATA(rights), fds, n_fds * sizeof(int));
	return sendmsg(socket_fd, &message, MSG_NOSIGNAL);
}

ssize_t framing_send(int socket_fd, const uint8_t *bytes, size_t size, const int *fds, size_t n_fds) {
	ssize_t sent;
	do
		sent = n_fds ? send_with_fds(socket_fd, bytes, size, fds, n_fds) : send(socket_fd, bytes, size, MSG_NOSIGNAL);
	while (sent < 0 && errno == EINTR);
	return sent < 0 ? -errno : sent;
}

static void *space_take(void *data, size_t size) {
	struct decode_space *space = data;
	size_t start = (space->used + alignof(uint64_t) - 1) & ~(alignof(uint64_t) - 1);
	if (start > space->size || size > space->size - start) {
		space->exhausted = true;
		return NULL;
	}
	space->used = start + size;
	return space->bytes + start;
}

static void space_keep(void *data UNUSED, void *pointer UNUSED) {
}

ProtobufCMessage *framing_decode(const ProtobufCMessageDescriptor *type, const uint8_t *encoding, size_t size,
                                 struct decode_space *space) {
	ProtobufCAllocator allocator = {space_take, space_keep, space};
	space->used = 0;
	space->exhausted = false;
	return protobuf_c_message_unpack(type, &allocator, size, encoding);
}
