#include "pcbe/perf/slices.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>

/* A table holds the distinct tasks or cgroups that run on each CPU between two collections. Tasks cannot fill it. */
#define TASK_ENTRIES(n_cpus) (10240 + 128 * (n_cpus))
#define TABLE_ENTRIES(n_cpus) (TASK_ENTRIES(n_cpus) + 2048 + 64 * (n_cpus))
#define BATCH_SIZE 512
#define FLUSH_ATTEMPTS 1000
#define LINKS_MAX 8
#define KERNEL_TYPES "/sys/kernel/btf/vmlinux"

static const _Alignas(8) unsigned char compiled_program[] = {
#include "pcbe/perf/slices_object.h"
};

struct slices {
	struct bpf_object *object;
	struct bpf_link *links[LINKS_MAX];
	size_t n_links;
	struct ring_buffer *news;
	int counters_fd;
	int flush_fd;
	int totals_fds[2];
	int shares_fd;
	struct slice_shares empty_shares;
	unsigned epoch;
	const struct slices_reader *reader;
	struct slice_key keys[BATCH_SIZE];
	struct slice_totals totals[BATCH_SIZE];
};

const char *slices_unavailable(void) {
	static const struct bpf_insn nothing[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}};
	if (access(KERNEL_TYPES, R_OK) < 0)
		return "the kernel has no BTF (CONFIG_DEBUG_INFO_BTF)";
	libbpf_set_print(NULL);
	int fd = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL, "MIT", nothing, ARRAY_SIZE(nothing), NULL);
	if (fd < 0)
		return "the kernel does not let cpcd load tracing programs (it takes CAP_BPF and CAP_PERFMON)";
	close(fd);
	return NULL;
}

static int pass_news(void *context, void *news, size_t size UNUSED) {
	const struct slices_reader *reader = ((struct slices *)context)->reader;
	reader->take_news(reader->context, news);
	return 0;
}

static int free_shares(const struct slices *slices, uint32_t epoch) {
	return bpf_map_update_elem(slices->shares_fd, &epoch, &slices->empty_shares, BPF_ANY);
}

/* With a NULL `types_path`, libbpf finds the kernel's types by itself. */
static int load(struct slices *slices, unsigned cpu_limit, const char *types_path) {
	LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = types_path);
	bpf_object__close(slices->object);
	struct bpf_object *object = slices->object =
		bpf_object__open_mem(compiled_program, sizeof(compiled_program), &options);
	if (!object)
		return -ENOEXEC;
	struct bpf_map *counters = bpf_object__find_map_by_name(object, "counters");
	struct bpf_map *tables[] = {bpf_object__find_map_by_name(object, "totals_0"),
	                            bpf_object__find_map_by_name(object, "totals_1")};
	bpf_map__set_max_entries(counters, cpu_limit * SLICE_COUNTERS);
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		bpf_map__set_max_entries(tables[i], TABLE_ENTRIES(cpu_limit));
	int r = bpf_object__load(object);
	if (r < 0)
		return r;
	slices->counters_fd = bpf_map__fd(counters);
	slices->shares_fd = bpf_object__find_map_fd_by_name(object, "shares");
	slices->empty_shares.n_free = TASK_ENTRIES(cpu_limit);
	for (uint32_t i = 0; i < ARRAY_SIZE(tables); i++) {
		slices->totals_fds[i] = bpf_map__fd(tables[i]);
		if ((r = free_shares(slices, i)) < 0)
			return r;
	}
	slices->flush_fd = bpf_program__fd(bpf_object__find_program_by_name(object, "flush"));
	slices->news = ring_buffer__new(bpf_object__find_map_fd_by_name(object, "news"), pass_news, slices, NULL);
	return slices->news ? 0 : -ENOMEM;
}

int slices_new(unsigned cpu_limit, struct slices **out) {
	struct slices *slices = calloc(1, sizeof(*slices));
	if (!slices)
		return -ENOMEM;
	int r = load(slices, cpu_limit, NULL);
	/* It seeks a type that this kernel lacks in the modules, which takes CAP_SYS_ADMIN. Naming the file takes memory.
	 */
	if (r < 0 && r != -ENOMEM && r != -EMFILE)
		r = load(slices, cpu_limit, KERNEL_TYPES);
	if (r < 0) {
		slices_free(slices);
		return r;
	}
	*out = slices;
	return 0;
}

void slices_free(struct slices *slices) {
	if (!slices)
		return;
	slices_detach(slices);
	ring_buffer__free(slices->news);
	bpf_object__close(slices->object);
	free(slices);
}

static bool keep_link(struct slices *slices, struct bpf_link *link) {
	if (link)
		slices->links[slices->n_links++] = link;
	return link;
}

int slices_attach(struct slices *slices) {
	static const char *const hooks[] = {"on_switch", "on_move", "on_fork", "on_exec", "on_mkdir", "on_rmdir"};
	static const char *const cross_calls[] = {"csd_function_entry", "call_function_single_entry", "ipi_entry"};
	for (size_t i = 0; i < ARRAY_SIZE(hooks); i++) {
		if (!keep_link(slices, bpf_program__attach(bpf_object__find_program_by_name(slices->object, hooks[i])))) {
			slices_detach(slices);
			return -ENOTSUP;
		}
	}
	/* Linux 6.15 has this one. Without it, the task after a switch that was not traced gets an estimate. */
	const struct bpf_program *on_resume = bpf_object__find_program_by_name(slices->object, "on_resume");
	keep_link(slices, bpf_program__attach_raw_tracepoint(on_resume, "sched_exit_tp"));
	/* Without one of these, a task that is moved while it runs makes both cgroups' readings estimates. */
	const struct bpf_program *on_cross_call = bpf_object__find_program_by_name(slices->object, "on_cross_call");
	for (size_t i = 0; i < ARRAY_SIZE(cross_calls); i++)
		if (keep_link(slices, bpf_program__attach_raw_tracepoint(on_cross_call, cross_calls[i])))
			break;
	return 0;
}

void slices_detach(struct slices *slices) {
	while (slices->n_links)
		bpf_link__destroy(slices->links[--slices->n_links]);
}

int slices_set_counter(struct slices *slices, unsigned cpu, unsigned counter, int fd) {
	uint32_t index = cpu * SLICE_COUNTERS + counter;
	return fd < 0 ? bpf_map_delete_elem(slices->counters_fd, &index)
	              : bpf_map_update_elem(slices->counters_fd, &index, &fd, BPF_ANY);
}

static unsigned flush(const struct slices *slices, unsigned cpu, const struct slice_settings *settings) {
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = settings, .ctx_size_in = sizeof(*settings),
	            .flags = BPF_F_TEST_RUN_ON_CPU, .cpu = cpu);
	for (int attempt = 0; attempt < FLUSH_ATTEMPTS; attempt++) {
		if (bpf_prog_test_run_opts(slices->flush_fd, &run) < 0)
			return errno == ENXIO ? FLUSH_OFFLINE : FLUSH_FAILED;
		if (run.retval != FLUSH_BUSY)
			return run.retval;
		usleep(1);
	}
	return FLUSH_FAILED;
}

static bool empty_table(struct slices *slices, unsigned epoch) {
	bool has_tasks = false;
	uint32_t place = 0;
	int r = 0;
	for (uint32_t *from = NULL; r == 0; from = &place) {
		uint32_t n_entries = BATCH_SIZE;
		r = bpf_map_lookup_and_delete_batch(slices->totals_fds[epoch], from, &place, slices->keys, slices->totals,
		                                    &n_entries, NULL);
		for (size_t i = 0; (r == 0 || r == -ENOENT) && i < n_entries; i++) {
			has_tasks |= slices->keys[i].tid || slices->totals[i].crowded_users;
			slices->reader->take_totals(slices->reader->context, &slices->keys[i], &slices->totals[i]);
		}
	}
	if (has_tasks)
		free_shares(slices, epoch);
	return r == -ENOENT;
}

void slices_collect(struct slices *slices, const struct cpu_list *cpus, struct slice_settings settings,
                    const struct slices_reader *reader) {
	unsigned losses = 0;
	settings.epoch = slices->epoch ^= 1;
	FOR_EACH_CPU (cpu, cpus)
		losses |= flush(slices, cpu, &settings);
	slices->reader = reader;
	if (ring_buffer__consume(slices->news) < 0)
		losses |= FLUSH_LOST_TASK_NEWS | FLUSH_LOST_CGROUP_NEWS;
	if (losses)
		reader->take_losses(reader->context, losses);
	if (!empty_table(slices, slices->epoch ^ 1))
		reader->take_losses(reader->context, FLUSH_FAILED);
}
