/* Opening and closing a handle, with all that was made from it. */
#include "client/libcpc/registry.h"

cpc_t *cpc_open(int ver) {
	cpc_t *cpc = NULL;
	int r;
	if (ver != CPC_VER_CURRENT) {
		r = fault(EINVAL, 0, "cpc_open() takes version %d, not %d", CPC_VER_CURRENT, ver);
	} else if (!(cpc = calloc(1, sizeof(*cpc)))) {
		r = fault_no_memory();
	} else {
		registry_lock();
		r = registry_open_handle(cpc);
		registry_unlock();
	}
	if (r == 0)
		return cpc;
	cpc_close(cpc);
	errno = -r;
	return NULL;
}

int cpc_close(cpc_t *cpc) {
	if (!cpc)
		return 0;
	while (!LIST_EMPTY(&cpc->sets))
		cpc_set_destroy(cpc, LIST_FIRST(&cpc->sets));
	while (!LIST_EMPTY(&cpc->bufs))
		cpc_buf_destroy(cpc, LIST_FIRST(&cpc->bufs));
	registry_lock();
	registry_close_handle(cpc);
	registry_unlock();
	counters_clear(&cpc->counters);
	free(cpc);
	return 0;
}
