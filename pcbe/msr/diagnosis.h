/* From a failed access to its cause and its fix. */
#pragma once

#include "pcbe/msr/devices.h"
#include "pcbe/note.h"

void diagnose_fault(const struct fault *fault, const char *device_root, const char *sysfs, struct pcbe_note *note);
