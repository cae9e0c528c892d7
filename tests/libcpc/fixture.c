#include "tests/libcpc/fixture.h"
#include "proto/util/support.h"

cpc_t *cpc;
cpc_set_t *set;
struct heard heard;

static void __attribute__((format(printf, 3, 0)))
hear(const char *function, int subcode, const char *format, va_list arguments) {
	heard.code = subcode;
	snprintf(heard.function, sizeof(heard.function), "%s", function);
	vsnprintf(heard.text, sizeof(heard.text), format, arguments);
	errno = ENOTTY; /* which the caller must not see */
}

void open_handle(void) {
	cpc = cpc_open(CPC_VER_CURRENT);
	cr_assert_not_null(cpc, "%s", cpc_last_error());
	OK(cpc_seterrhndlr(cpc, hear));
	set = cpc_set_create(cpc);
}

void close_handle(void) {
	cpc_close(cpc);
}

cpc_set_t *set_of(const char *event, uint64_t preset, uint_t flags, const char *attribute, uint64_t value) {
	cpc_set_t *made = cpc_set_create(cpc);
	OK(cpc_set_add_request(cpc, made, event, preset, flags, attribute != NULL,
	                       &(cpc_attr_t){(char *)attribute, value}));
	return made;
}

uint64_t value_in(cpc_set_t *bound, int index) {
	cpc_buf_t *buf = cpc_buf_create(cpc, bound);
	uint64_t value = 0;
	OK(cpc_set_sample(cpc, bound, buf));
	OK(cpc_buf_get(cpc, buf, index, &value));
	OK(cpc_buf_destroy(cpc, buf));
	return value;
}

void spin_ms(long milliseconds) {
	for (uint64_t until_ns = thread_cpu_ns() + (uint64_t)milliseconds * NS_PER_MS; thread_cpu_ns() < until_ns;)
		continue;
}

int pin_here(void) {
	int cpu = sched_getcpu();
	cpu_set_t only;
	CPU_ZERO(&only);
	CPU_SET((size_t)cpu, &only);
	cr_assert_eq(sched_setaffinity(0, sizeof(only), &only), 0);
	return cpu;
}

char *workload(void) {
	char *path = getenv("WORKLOAD");
	cr_assert_not_null(path, "test_libcpc.py runs this program");
	return path;
}
