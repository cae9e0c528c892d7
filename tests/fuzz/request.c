/*
 * One connection to the daemon's server and engine, on PICs that are only memory.
 *
 * Byte 0 is the caller's grants, and byte 1 picks the processor. If its top bit is set, the rest is sent as it is.
 * Otherwise the rest is calls, separated by FF FE, and each is sent with its length, after a hello.
 */
#include <stdatomic.h>
#include <string.h>

#include "tests/fuzz/session.h"

#define N_HOSTS 3
#define RAW_STREAM 0x80
#define INPUT_SIZE_MAX 8192

struct host {
	struct pcbe pcbe;
	struct server server;
};

static struct rule rule = {.kind = RULE_EVERYONE};
static const struct policy policy = {.rules = &rule, .n_rules = 1, .is_private = true};

static int find_free(const struct pmu *pmu, unsigned cpu, uint64_t *pics, unsigned *extras, struct refusal *refusal) {
	(void)cpu, (void)refusal;
	*pics = pmu->pics;
	*extras = (unsigned)low_bits(EXTRA_LIMIT);
	return 0;
}

/* Whatever was sent, nothing reaches a PIC that the grants do not allow. */
static int program(const struct pmu *pmu, unsigned cpu, const struct frame *frame, struct refusal *refusal) {
	(void)refusal;
	uint64_t running = 0;
	for (unsigned pic = 0; pic < PIC_LIMIT; pic++) {
		const struct encoding *encoding = frame->pics[pic].encoding;
		if (!encoding)
			continue;
		REQUIRE(cpu == 0 && encoding->pics & pmu->pics & BIT(pic) && rule.grants & GRANT_CPUS);
		REQUIRE(encoding->mode == CPCD__MODE__MODE_USER || encoding->flags & ENCODING_MODELESS ||
		        rule.grants & GRANT_KERNEL);
		running |= BIT(pic);
	}
	atomic_store((_Atomic uint64_t *)pmu->backend, running);
	return 0;
}

static int read_pic(const struct pmu *pmu, unsigned cpu, unsigned pic, uint64_t *value) {
	(void)cpu;
	*value = monotonic_ns() & low_bits(pmu_pic_width(pmu, pic));
	return 0;
}

static int find_lost(const struct pmu *pmu, unsigned cpu, uint64_t among, uint64_t *pics) {
	(void)among;
	(void)pmu, (void)cpu;
	*pics = 0;
	return 0;
}

static const struct pcbe_ops memory_ops = {
	.name = "msr",
	.find_free = find_free,
	.program = program,
	.read_pic = read_pic,
	.find_lost = find_lost,
};

static struct host *host_for(size_t index) {
	static struct host hosts[N_HOSTS];
	struct host *host = &hosts[index % N_HOSTS];
	struct pcbe *pcbe = &host->pcbe;
	struct server *server = &host->server;
	if (server->loop)
		return host;

	const struct pmu_list *pmus;
	const char *processor = fuzz_processor(index % N_HOSTS, &pmus);
	*pcbe = (struct pcbe){.backend = "msr", .cpus = {.words = {BIT(0)}}, .pmus = *pmus};
	for (size_t i = 0; i < pcbe->pmus.n_pmus; i++) {
		pcbe->pmus.pmus[i]->ops = &memory_ops;
		pcbe->pmus.pmus[i]->backend = calloc(1, sizeof(_Atomic uint64_t));
	}
	session_start_server(server, pcbe, processor, &policy);
	return host;
}

static size_t append_call(uint8_t *stream, const void *call, size_t size) {
	memcpy(stream, (uint8_t[]){0, 0, (uint8_t)(size >> 8), (uint8_t)size}, FRAMING_HEADER_SIZE);
	memcpy(stream + FRAMING_HEADER_SIZE, call, size);
	return FRAMING_HEADER_SIZE + size;
}

static size_t frame_calls(uint8_t *stream, const uint8_t *calls, size_t size) {
	size_t length = session_frame_hello(stream);
	for (size_t start = 0; start < size;) {
		const uint8_t *separator = memmem(calls + start, size - start, "\xff\xfe", 2);
		size_t end = separator ? (size_t)(separator - calls) : size;
		length += append_call(stream + length, calls + start, end - start);
		start = end + 2;
	}
	return length;
}

static void check_no_pic_is_left(const struct host *host) {
	for (size_t i = 0; i < host->pcbe.pmus.n_pmus; i++)
		REQUIRE(atomic_load((_Atomic uint64_t *)host->pcbe.pmus.pmus[i]->backend) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
	if (size < 2 || size > INPUT_SIZE_MAX)
		return 0;
	/* Without this grant, policy refuses each task and cgroup as its last step, so none of this machine is watched. */
	rule.grants = data[0] & ALL_GRANTS & ~(unsigned)GRANT_APPORTIONED;
	struct host *host = host_for(data[1] & (RAW_STREAM - 1));
	static uint8_t stream[3 * INPUT_SIZE_MAX];
	if (data[1] & RAW_STREAM)
		session_play(&host->server, data + 2, size - 2);
	else
		session_play(&host->server, stream, frame_calls(stream, data + 2, size - 2));
	check_no_pic_is_left(host);
	return 0;
}
