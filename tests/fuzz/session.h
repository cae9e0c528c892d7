/* One connection to the daemon's server and engine. */
#pragma once

#include "daemon/rpc/server.h"
#include "tests/fuzz/fuzz.h"

/* `pcbe` has its PMUs, and gets a catalogue. */
void session_start_server(struct server *server, struct pcbe *pcbe, const char *processor, const struct policy *policy);

/* Writes a hello that takes descriptors, and gives its size. */
size_t session_frame_hello(uint8_t *stream);

/* Sends the stream and hangs up. Every reply must decode, and nothing may be left bound or charged. */
void session_play(struct server *server, const uint8_t *stream, size_t size);
