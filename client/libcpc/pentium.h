/* The control words of version 1, which are those of the P5 and the P6. */
#pragma once

#include "client/libcpc/fault.h"

#define PENTIUM_PICS 2
#define PENTIUM_CODES 256

static inline bool is_pentium(int cpuver) {
	return cpuver >= CPC_PENTIUM && cpuver <= CPC_PENTIUM_PRO_MMX;
}

static inline bool is_p6(int cpuver) {
	return cpuver == CPC_PENTIUM_PRO || cpuver == CPC_PENTIUM_PRO_MMX;
}

/* NULL if the code has no name on that PIC. */
const char *pentium_event_name(int cpuver, unsigned pic, unsigned code);

/* One PIC's share of an event, as a request of version 2. */
struct pentium_request {
	char event[32];
	uint_t flags;
	cpc_attr_t attrs[8];
	size_t n_attrs;
};

/* The event's cpuver must be a Pentium's. */
void pentium_request(const cpc_event_t *event, unsigned pic, struct pentium_request *out);

/* Tells the hook of cpc_seterrfn() of the last failure. */
void version_1_tell(const char *function);
