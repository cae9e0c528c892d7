/* Reads the event tables beside the event loop. Only the calls that need them wait. */
#pragma once

#include "daemon/rpc/connection.h"

/* Does nothing if they have been read, or are being read. */
void tables_start_reading(struct server *server);

/* Reads them anew, once any reading under way is over. Bindings keep the encodings that they have. */
void tables_reload(struct server *server);

/* Gives whether the connection now waits for them. Its call is then served anew. */
bool tables_await(struct connection *connection);
