/* cpcctl info --self-test: counts work of known length on this thread, and prints how each check went. */
#pragma once

#include "client/libcpcd/call.h"

/* Fails unless some check passed and none failed. */
int self_test(struct cpcd_client *client, const Cpcd__Description *description);
