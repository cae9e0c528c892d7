#include "client/libcpcd/region_process.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "client/libcpcd/failure.h"

/* Processes that end by _exit() or a signal never vacate their slots, and would make the search ever longer. */
#define SEARCH_MAX 1024

struct region_process region_process;

/* Under the lock. */
static uint64_t latest_generation;
static struct cpcd_client *client;
static bool has_tried_to_connect;
static struct refusal connect_failure;

/* A wrapper may have closed the inherited descriptor, or put another file in its place. */
static struct region_table *map_table(const char *offer, size_t *size) {
	int pid, fd;
	uintmax_t device, inode;
	if (sscanf(offer, "%d:%d:%ju:%ju", &pid, &fd, &device, &inode) != 4)
		return NULL;
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", pid, fd);
	struct stat file;
	bool is_inherited = fstat(fd, &file) == 0 && file.st_dev == device && file.st_ino == inode;
	if (!is_inherited && (stat(path, &file) < 0 || file.st_dev != device || file.st_ino != inode))
		return NULL;
	*size = (size_t)file.st_size;
	if (*size < offsetof(struct region_table, n_requests) ||
	    (!is_inherited && (fd = open(path, O_RDWR | O_CLOEXEC)) < 0))
		return NULL;
	void *table = mmap(NULL, *size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (!is_inherited)
		close(fd);
	return table == MAP_FAILED ? NULL : table;
}

static bool join(struct region_table *table, size_t size) {
	if (table->magic != REGION_MAGIC)
		return false;
	if (table->version != REGION_VERSION || size < sizeof(*table) || table->n_requests > SET_REQUESTS_MAX ||
	    size != region_table_size(table->n_requests)) {
		table->saw_other_version = true;
		return false;
	}
	table->saw_library = true;
	struct region_unforked *unforked =
		mmap(NULL, sizeof(*unforked), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (unforked == MAP_FAILED || madvise(unforked, sizeof(*unforked), MADV_WIPEONFORK) < 0) {
		table->saw_lost_marker = true;
		return false;
	}
	/* A core dump would fill in all of its pages. */
	madvise(table, size, MADV_DONTDUMP);
	region_process = (struct region_process){table, unforked, table->n_requests};
	return true;
}

/* At load time, before the program can clear its environment, close descriptors or change its user. */
static void __attribute__((constructor(101))) find_collector(void) {
	const char *offer = secure_getenv(REGION_VARIABLE);
	if (!offer)
		return;
	int earlier_errno = errno;
	size_t size;
	struct region_table *table = map_table(offer, &size);
	if (table && !join(table, size))
		munmap(table, size);
	errno = earlier_errno;
}

uint64_t region_process_generation(void) {
	struct region_unforked *unforked = region_process.unforked;
	pthread_mutex_lock(&unforked->lock);
	if (!unforked->generation) {
		/* The parent's descriptors are left alone: by now the child may have closed them, and used their numbers. */
		has_tried_to_connect = false;
		unforked->generation = ++latest_generation;
	}
	pthread_mutex_unlock(&unforked->lock);
	return unforked->generation;
}

/* Only one thread tries, since a silent daemon takes long to give up on. */
static int connect_once(void) {
	pthread_mutex_lock(&region_process.unforked->lock);
	if (!has_tried_to_connect) {
		const char *path = region_process.table->socket_path;
		has_tried_to_connect = true;
		client = NULL;
		if (cpcd_connect(*path ? path : NULL, &client) < 0)
			connect_failure = *last_failure();
	}
	pthread_mutex_unlock(&region_process.unforked->lock);
	return client ? 0 : fail(ENOTCONN, "%s", connect_failure.text);
}

/* An event with no mode has the caller's, and the program may have changed its user. */
static int check_modes(const struct cpcd_set *set, const struct cpcd_binding *binding) {
	if (cpcd_set_size(set) != region_process.n_requests)
		return fail(EINVAL, "the program has overwritten the table of regions; look for a stray pointer");
	for (size_t i = 0; i < region_process.n_requests; i++)
		if (cpcd_binding_mode(binding, i) != region_process.table->modes[i])
			return fail(EPERM, "uid %u counts %.200s in another mode than cpcctl's user; name the mode, as with ':u'",
			            geteuid(), cpcd_set_request(set, i));
	return 0;
}

int region_process_bind(struct cpcd_binding **out) {
	struct cpcd_set *set = NULL;
	struct cpcd_binding *binding = NULL;
	int r = connect_once();
	if (r == 0 && (r = cpcd_set_new(region_process.table->spec, &set)) == 0 &&
	    (r = cpcd_bind_this_thread(client, set, 0, &binding)) == 0 && (r = check_modes(set, binding)) == 0)
		*out = binding;
	else
		cpcd_release(binding);
	cpcd_set_free(set);
	return r;
}

void region_process_report_failure(void) {
	struct region_table *table = region_process.table;
	if (!atomic_exchange(&table->saw_failure, true))
		snprintf(table->failure, sizeof(table->failure), "%s", cpcd_last_error());
}

static _Atomic uint32_t *chain_of(const char *name) {
	uint32_t hash = 0;
	for (; *name; name++)
		hash = hash * 31 + (unsigned char)*name;
	return &region_process.table->chains[hash % REGION_CHAINS];
}

static uint32_t take_vacant_slot(uint32_t number, const char *name) {
	for (int i = 0; i < SEARCH_MAX; i++) {
		struct region_slot *slot = region_table_slot(region_process.table, region_process.n_requests, number);
		uint32_t vacant = SLOT_VACANT;
		if (!slot)
			break;
		if (slot->state == vacant && !strcmp(slot->name, name) &&
		    atomic_compare_exchange_strong(&slot->state, &vacant, SLOT_OWNED))
			return number;
		number = slot->next;
	}
	return NO_SLOT;
}

uint32_t region_process_take_slot(const char *name) {
	_Atomic uint32_t *chain = chain_of(name);
	uint32_t newest = *chain;
	uint64_t number = take_vacant_slot(newest, name);
	if (number != NO_SLOT)
		return (uint32_t)number;
	number = ++region_process.table->n_slots;
	struct region_slot *slot = region_table_slot(region_process.table, region_process.n_requests, number);
	if (!slot)
		return NO_SLOT;
	memcpy(slot->name, name, strlen(name));
	slot->state = SLOT_OWNED;
	do
		slot->next = newest;
	while (!atomic_compare_exchange_weak(chain, &newest, (uint32_t)number));
	return (uint32_t)number;
}
