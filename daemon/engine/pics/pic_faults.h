/* Keeps the latest fault of each kind. For any thread. */
#pragma once

#include "daemon/engine/pics/pics.h"

void pic_faults_note(struct pic_faults *pic_faults, enum pic_fault_kind kind, const char *format, ...) PRINTF_LIKE(3);
