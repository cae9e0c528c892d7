#include "client/exporter/totals.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>

#include "client/exporter/log.h"
#include "proto/cause.h"

#define FORMAT_VERSION "1"
#define PENDING_SIZE_MAX ((size_t)32 * 1024 * 1024)

static int open_file(const char *path) {
	return strcmp(path, "-") == 0 ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
	                              : open(path, O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0644);
}

int totals_check(const char *path, struct refusal *refusal) {
	int fd = open_file(path);
	if (fd < 0)
		return refuse(refusal, BAD_SPEC, "cannot write totals to %.300s: %s; name a file in a directory of this user's",
		              path, strerror(errno));
	close(fd);
	return 0;
}

static void add_key(struct text *line, const char *key) {
	text_add(line, ",\"");
	text_add(line, key);
	text_add(line, "\":");
}

static void add_string(struct text *line, const char *key, const char *value) {
	add_key(line, key);
	text_add_quoted(line, value, strlen(value));
}

static void add_count(struct text *line, const char *key, uint64_t value, bool is_known) {
	add_key(line, key);
	if (is_known)
		text_add_u64(line, value);
	else
		text_add(line, "null");
}

/* As a row of `cpcctl stat --json`. */
static void add_reading(struct text *line, const char *event, const struct column *column, struct tally tally,
                        const char *cause, uint64_t elapsed_ns) {
	static const char *const state_names[] = {"exact", "estimated", "waiting"};
	if (cause)
		tally_lose(&tally, CPCD__CAUSE__CAUSE_NO_COUNTER);
	else if (tally.n_losses)
		cause = cause_name(cause_index(tally.cause));
	Cpcd__State state = tally_state(&tally);
	bool has_count = state != CPCD__STATE__WAITING;
	text_add(line, "{\"event\":");
	text_add_quoted(line, event, strlen(event));
	add_string(line, "mode", mode_name(column->mode));
	add_string(line, "state", state_names[state]);
	add_count(line, "count", tally_count(&tally), has_count);
	add_count(line, "low", tally.low, true);
	add_count(line, "high", tally.high, tally_is_bounded(&tally));
	add_count(line, "enabled_ns", tally.enabled_ns, true);
	add_count(line, "running_ns", tally.running_ns, true);
	if (column->scale != 1 || (*column->unit_name && column->unit != UNIT_NANOSECONDS)) {
		add_key(line, "value");
		if (has_count)
			text_add_double(line, (double)tally_count(&tally) * column->scale);
		else
			text_add(line, "null");
		add_string(line, "unit", column->unit_name);
	}
	if (cause)
		add_string(line, "cause", cause);
	double error = tally_error(&tally);
	if (state == CPCD__STATE__ESTIMATED)
		add_count(line, "error", isfinite(error) ? (uint64_t)(error + 0.5) : 0, isfinite(error));
	add_count(line, "elapsed_ns", elapsed_ns, true);
	text_add(line, "}");
}

struct batch {
	struct totals *totals;
	const struct selection *selection;
	uint64_t epoch_ns; /* what makes a monotonic time a Unix time */
};

static void add_line(void *context, const struct life *life) {
	const struct batch *batch = context;
	const struct selection *selection = batch->selection;
	struct totals *totals = batch->totals;
	struct text *line = &totals->pending;
	size_t before = line->length;
	text_add(line, "{\"version\":" FORMAT_VERSION ",");
	text_add_cgroup(line, life->path, true);
	add_key(line, "start");
	text_add_seconds(line, life->start_ns + batch->epoch_ns);
	add_key(line, "end");
	text_add_seconds(line, life->end_ns + batch->epoch_ns);
	text_add(line, ",\"readings\":[");
	const char *cause = life->cause || life->has_start ? life->cause : "missed-start", *separator = "";
	for (size_t c = 0; c < selection->n_columns; c++) {
		if (selection->columns[c].index < 0)
			continue;
		text_add(line, separator);
		add_reading(line, cpcd_set_request(selection->wanted, c), &selection->columns[c], life->tallies[c], cause,
		            excess(life->end_ns, life->start_ns));
		separator = ",";
	}
	text_add(line, "]}\n");
	bool is_kept = !line->failed && line->length <= PENDING_SIZE_MAX;
	(*(is_kept ? &totals->n_pending : &totals->n_dropped))++;
	line->length = is_kept ? line->length : before;
	line->failed = false;
}

/* Half a line is taken back where that can be done, since the other half might go to the next file. */
static int append(struct totals *totals, int fd) {
	struct text *pending = &totals->pending;
	size_t done = 0, whole = 0;
	ssize_t size = 0;
	while (done < pending->length && (size = write(fd, pending->bytes + done, pending->length - done)) > 0)
		done += (size_t)size;
	int r = size < 0 ? -errno : 0;
	for (const char *end; (end = memchr(pending->bytes + whole, '\n', done - whole));) {
		whole = (size_t)(end - pending->bytes) + 1;
		totals->n_pending--;
		totals->n_written++;
	}
	if (done > whole && ftruncate(fd, lseek(fd, 0, SEEK_CUR) - (off_t)(done - whole)) == 0)
		done = whole;
	memmove(pending->bytes, pending->bytes + done, pending->length -= done);
	if (!pending->length)
		free(text_take(pending));
	return r;
}

void totals_write(struct totals *totals, struct lives *lives, const char *path) {
	struct batch batch = {totals, lives->selection, read_clock_ns(CLOCK_REALTIME) - monotonic_ns()};
	lives_reap(lives, add_line, &batch);
	if (!totals->pending.length)
		return;
	int fd = open_file(path), r = fd < 0 ? -errno : append(totals, fd);
	close_fd(&fd);
	if (r < 0 && !totals->is_failing)
		log_line(LOG_ERR, "cannot write totals to %s: %s; keeping up to %zu MiB of them until that is mended", path,
		         strerror(-r), PENDING_SIZE_MAX >> 20);
	else if (r == 0 && totals->is_failing)
		log_line(LOG_NOTICE, "writing totals again");
	totals->is_failing = r < 0;
}

void totals_finish(struct totals *totals) {
	if (totals->n_pending)
		log_line(LOG_ERR, "%" PRIu64 " totals could not be written, and are lost", totals->n_pending);
	free(text_take(&totals->pending));
}
