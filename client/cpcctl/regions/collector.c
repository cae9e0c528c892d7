#include "client/cpcctl/regions/collector.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "build_config.h"
#include "client/cpcctl/message.h"
#include "client/libcpcd/region_table.h"

struct region_collector {
	int fd;
	struct region_table *table;
	size_t n_requests;
	char *offer;
	struct region_summary summary;
};

/* What a thread of the command would get. */
static int try_spec(struct cpcd_client *client, const char *spec, size_t *n_requests, struct cpcd_binding **out) {
	struct cpcd_set *set;
	int r = cpcd_set_new(spec, &set);
	if (r < 0)
		return r;
	*n_requests = cpcd_set_size(set);
	r = cpcd_bind_this_thread(client, set, CPCD_BIND_DRY_RUN, out);
	cpcd_set_free(set);
	return r;
}

/* 0 if the spec cannot be bound. */
static double mean_coverage(struct cpcd_client *client, const char *spec) {
	struct cpcd_binding *binding;
	size_t n_requests;
	if (try_spec(client, spec, &n_requests, &binding) < 0)
		return 0;
	double sum = 0;
	for (size_t i = 0; i < n_requests; i++)
		sum += cpcd_binding_coverage(binding, i);
	cpcd_release(binding);
	return sum / (double)n_requests;
}

bool regions_need_the_pics(struct cpcd_client *client, const char *spec) {
	char *twice = NULL;
	append_text(&twice, "", "%s,%s", spec, spec);
	double shared = mean_coverage(client, twice);
	free(twice);
	return shared < 1 && shared < 0.999 * mean_coverage(client, spec);
}

/* Sealed, so that no program can take pages away from under us. */
static int make_table(struct region_collector *collector) {
	size_t size = region_table_size(collector->n_requests);
	struct rlimit limit;
	if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size)
		return fail(-EFBIG, "the table of regions counts as a file of %zu MiB; raise 'ulimit -f'", (size >> 20) + 1);
	struct stat file;
	void *table = MAP_FAILED;
	int fd = collector->fd = memfd_create("cpcd-regions", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd >= 0 && ftruncate(fd, (off_t)size) == 0 && fstat(fd, &file) == 0 &&
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
		table = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (table == MAP_FAILED)
		return fail(-ENOMEM, "cannot make the table of regions (%s); check 'ulimit -v' and 'ulimit -n'",
		            strerror(errno));
	collector->table = table;
	append_text(&collector->offer, "", REGION_VARIABLE "=%d:%d:%ju:%ju", getpid(), fd, (uintmax_t)file.st_dev,
	            (uintmax_t)file.st_ino);
	return 0;
}

/* The command may change its directory, and its environment. */
static int write_socket_path(struct region_table *table, const char *path) {
	if (!path && (!(path = getenv("CPCD_SOCKET")) || !*path))
		path = CPCD_DEFAULT_SOCKET;
	int length = *path == '/'
	                 ? snprintf(table->socket_path, sizeof(table->socket_path), "%s", path)
	                 : snprintf(table->socket_path, sizeof(table->socket_path), "/proc/%d/cwd/%s", getpid(), path);
	if ((size_t)length >= sizeof(table->socket_path))
		return fail(-ENAMETOOLONG, "the path of the socket %s is too long for --regions; give a shorter one", path);
	return 0;
}

static int write_orders(struct region_collector *collector, const struct cpcd_binding *dry_run, const char *spec) {
	struct region_table *table = collector->table;
	if ((size_t)snprintf(table->spec, sizeof(table->spec), "%s", spec) >= sizeof(table->spec))
		return fail(-E2BIG, "--regions takes at most %zu bytes of events; name fewer", sizeof(table->spec) - 1);
	table->magic = REGION_MAGIC;
	table->version = REGION_VERSION;
	table->n_requests = (uint32_t)collector->n_requests;
	for (size_t i = 0; i < collector->n_requests; i++)
		table->modes[i] = (uint8_t)cpcd_binding_mode(dry_run, i);
	return 0;
}

int region_collector_new(struct cpcd_client *client, const char *socket_path, const char *spec,
                         struct region_collector **out) {
	struct region_collector *collector = NEW_ARRAY(struct region_collector, 1);
	collector->fd = -1;
	struct cpcd_binding *dry_run = NULL;
	int r = checked(try_spec(client, spec, &collector->n_requests, &dry_run));
	if (r == 0 && (r = make_table(collector)) == 0 && (r = write_orders(collector, dry_run, spec)) == 0)
		r = write_socket_path(collector->table, socket_path);
	cpcd_release(dry_run);
	if (r < 0)
		region_collector_free(collector);
	else
		*out = collector;
	return r;
}

void region_collector_free(struct region_collector *collector) {
	if (!collector)
		return;
	region_summary_clear(&collector->summary);
	if (collector->table)
		munmap(collector->table, region_table_size(collector->n_requests));
	close_fd(&collector->fd);
	free(collector->offer);
	free(collector);
}

void region_collector_offer(const struct region_collector *collector) {
	fcntl(collector->fd, F_SETFD, 0);
	putenv(collector->offer);
}

int region_collector_read(struct region_collector *collector, const struct region_total **totals, size_t *n_totals,
                          char ***problems, size_t *n_problems) {
	struct region_summary *summary = &collector->summary;
	int r = region_summary_fill(summary, collector->table, collector->n_requests);
	*totals = summary->totals;
	*n_totals = summary->n_totals;
	*problems = summary->problems;
	*n_problems = summary->n_problems;
	return r;
}
