/* Binds through both libraries, and after each line of input prints what sampling and binding again give. */
#include <cpcd.h>
#include <errno.h>
#include <libcpc.h>
#include <stdio.h>

int main(void) {
	struct cpcd_client *client;
	struct cpcd_set *set;
	struct cpcd_buf *buf;
	struct cpcd_binding *direct, *by_request;
	cpc_t *cpc = cpc_open(CPC_VER_CURRENT);
	if (!cpc || cpcd_connect(NULL, &client) || cpcd_set_new("page-faults", &set) || cpcd_buf_new(set, &buf) ||
	    cpcd_bind_this_thread(client, set, 0, &direct) ||
	    cpcd_bind_this_thread(client, set, CPCD_BIND_NO_DIRECT, &by_request))
		return 1;
	cpc_set_t *requests = cpc_set_create(cpc);
	cpc_set_add_request(cpc, requests, "page-faults", 0, CPC_COUNT_USER, 0, NULL);
	cpc_buf_t *values = cpc_buf_create(cpc, requests);
	cpc_bind_curlwp(cpc, requests, 0);
	do {
		printf("%d ", -cpcd_sample(direct, buf));
		printf("%d ", -cpcd_sample(by_request, buf));
		printf("%d ", cpc_set_sample(cpc, requests, values) < 0 ? errno : 0);
		printf("%d\n", cpc_bind_curlwp(cpc, requests, 0) < 0 ? errno : 0);
		fflush(stdout);
	} while (getchar() != EOF);
	cpc_close(cpc);
	cpcd_release(direct);
	cpcd_release(by_request);
	cpcd_buf_free(buf);
	cpcd_set_free(set);
	cpcd_disconnect(client);
	return 0;
}
