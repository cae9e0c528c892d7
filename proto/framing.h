/* Messages on the socket: a 4-byte big-endian length, then the protobuf encoding. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <string.h>

#include "proto/util/support.h"

#define PROTOCOL_VERSION 1
#define FEATURE_DIRECT "direct"
#define FEATURE_LIFELINE "lifeline"

/* Set in the lifeline's word once the daemon has ended. */
#define LIFELINE_CUT (UINT32_C(1) << 30)

#define FRAMING_HEADER_SIZE ((size_t)4)
#define CALL_SIZE_MAX ((size_t)64 * 1024)
#define REPLY_SIZE_MAX ((size_t)1024 * 1024)
#define REPLY_FDS_MAX 64

static inline bool has_feature(char *const *features, size_t n_features, const char *feature) {
	while (n_features && strcmp(features[n_features - 1], feature) != 0)
		n_features--;
	return n_features;
}

/* The length of the encoding that follows this header. */
static inline size_t framing_length(const uint8_t *header) {
	return (size_t)header[0] << 24 | (size_t)header[1] << 16 | (size_t)header[2] << 8 | header[3];
}

/* The bytes that framing_pack() will write. */
size_t framing_size(const ProtobufCMessage *message);
size_t framing_pack(const ProtobufCMessage *message, uint8_t *out);

/* One send(), with at most REPLY_FDS_MAX descriptors and never a SIGPIPE. Gives the bytes sent or a negative errno. */
ssize_t framing_send(int socket_fd, const uint8_t *bytes, size_t size, const int *fds, size_t n_fds);

/* Decodes into memory that the caller provides, which bounds what a message can cost and needs no malloc. */
struct decode_space {
	uint8_t *bytes; /* aligned as by malloc */
	size_t size;
	size_t used;
	bool exhausted;
};

/* Overwrites the previous message in `space`. NULL if the encoding is malformed or the space is exhausted. */
ProtobufCMessage *framing_decode(const ProtobufCMessageDescriptor *type, const uint8_t *encoding, size_t size,
                                 struct decode_space *space);
