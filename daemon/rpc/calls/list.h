/* The list call: a page of the catalogue, with what the caller can count of it. */
#pragma once

#include "daemon/rpc/connection.h"

void call_list(struct connection *connection, const Cpcd__List *list);
