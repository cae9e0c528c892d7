#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "pcbe/models/models.h"

/* The user, kernel, interrupt and enable bits of an event-select register. */
#define CONTROL_BITS (BIT(16) | BIT(17) | BIT(20) | BIT(22))
#define INTEL_ANY_THREAD BIT(21)

void fuzz_fail(const char *condition, const char *file, int line) {
	fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
	abort();
}

char *fuzz_string(const uint8_t *data, size_t size) {
	char *text = strndup((const char *)data, size);
	REQUIRE(text);
	return text;
}

void fuzz_check_refusal(const struct refusal *refusal) {
	char printable[sizeof(refusal->text)];
	memcpy(printable, refusal->text, sizeof(printable));
	make_printable(printable);
	REQUIRE(refusal->code != CPCD__CODE__CODE_NONE && *printable && strcmp(printable, refusal->text) == 0);
}

const char *fuzz_processor(size_t index, const struct pmu_list **pmus) {
	static const char *const ids[FUZZ_N_PROCESSORS] = {
		"AuthenticAMD-25-1-1",  "GenuineIntel-6-55-4", "GenuineIntel-6-97-2",
		"AuthenticAMD-25-11-1", "AuthenticAMD-21-1-2", "AuthenticAMD-15-5-A",
		"GenuineIntel-6-8-1",   "GenuineIntel-5-4-3",  "GenuineIntel-18-1-0",
	};
	static struct pmu_list lists[FUZZ_N_PROCESSORS];
	index %= FUZZ_N_PROCESSORS;
	if (!lists[index].n_pmus)
		REQUIRE(models_typical_pmus(ids[index], &lists[index]) == 0 && lists[index].n_pmus);
	*pmus = &lists[index];
	return ids[index];
}

void fuzz_resolve(const struct catalog *catalog, const Cpcd__Request *request) {
	struct resolution resolution = {0};
	struct refusal refusal = {0};
	if (catalog_resolve(catalog, request, CPCD__MODE__MODE_USER, &resolution, &refusal) < 0)
		fuzz_check_refusal(&refusal);
	else
		REQUIRE(resolution.n_encodings > 0);
	for (size_t i = 0; i < resolution.n_encodings; i++) {
		const struct encoding *encoding = &resolution.encodings[i];
		const struct pmu *pmu = encoding->pmu;
		REQUIRE(encoding->pics && !(encoding->pics & ~pmu->pics));
		REQUIRE(!(encoding->config[0] & CONTROL_BITS));
		REQUIRE(!(encoding->config[0] & INTEL_ANY_THREAD) || encoding->flags & ENCODING_WIDE);
	}
	resolution_clear(&resolution);
}

static char directory[PATH_MAX / 2];

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
	(void)status, (void)type, (void)walk;
	return remove(path);
}

static void remove_directory(void) {
	nftw(directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

const char *fuzz_directory(void) {
	if (!*directory) {
		const char *parent = getenv("TMPDIR");
		snprintf(directory, sizeof(directory), "%s/cpcd-fuzz-XXXXXX", parent ? parent : "/tmp");
		REQUIRE(mkdtemp(directory));
		atexit(remove_directory);
	}
	return directory;
}

void fuzz_write(const char *name, const void *data, size_t size) {
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/%s", fuzz_directory(), name);
	/* Some file systems write a file out when it has been truncated to nothing, which is slow. */
	int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	REQUIRE(fd >= 0 && write(fd, data, size) == (ssize_t)size && ftruncate(fd, (off_t)size) == 0);
	close(fd);
}
