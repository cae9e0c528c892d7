/* cc count.c $(pkg-config --cflags --libs cpcd) */
#include <cpcd.h>
#include <stdio.h>

static volatile char pages[1000][4096];

int main(void) {
	struct cpcd_client *client = NULL;
	struct cpcd_set *set = NULL;
	struct cpcd_buf *buf = NULL;
	struct cpcd_binding *binding = NULL;
	int failed = cpcd_connect(NULL, &client) || cpcd_set_new("page-faults,task-clock", &set) ||
	             cpcd_buf_new(set, &buf) || cpcd_bind_this_thread(client, set, 0, &binding);
	for (int i = 0; i < 1000; i++)
		pages[i][0] = 1;
	if (failed || (failed = cpcd_sample(binding, buf)))
		fprintf(stderr, "%s\n", cpcd_last_error());
	for (size_t i = 0; !failed && i < cpcd_set_size(set); i++)
		printf("%10llu %s\n", (unsigned long long)cpcd_buf_count(buf, i), cpcd_set_request(set, i));
	cpcd_release(binding);
	cpcd_buf_free(buf);
	cpcd_set_free(set);
	cpcd_disconnect(client);
	return failed != 0;
}
