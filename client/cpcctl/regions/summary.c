#include "client/cpcctl/regions/summary.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "client/cpcctl/message.h"
#include "client/libcpcd/region_table.h"
#include "proto/cause.h"

/* A program that the command left running may sum a span during each of our reads. */
#define READS_MAX 1000000
#define NAMED_PROBLEMS_MAX 20
#define UNPAIRED_MARKER "unpaired-marker"

/* A private copy of a slot, and then the sum of all that have its name. */
struct account {
	char name[REGION_NAME_MAX + 1];
	uint64_t number; /* of the first slot */
	uint64_t crossed_by, n_crossed, n_stray_ends, n_begun, n_failed, n_open;
	uint64_t calls, elapsed_ns;
	struct tally *tallies;
};

struct reader {
	struct region_table *table;
	size_t n_requests;
	struct account *accounts;
	size_t n_accounts;
	const char *common_cause; /* of counts that any region may lack */
	size_t n_named_problems;
	struct region_summary *summary;
};

static void copy_text(char *to, const char *from, size_t size) {
	memcpy(to, from, size);
	to[size - 1] = '\0';
}

static bool copy_sums(struct region_slot *slot, size_t n_requests, struct account *account, uint64_t *n_summed) {
	for (int attempt = 0; attempt < READS_MAX; attempt++) {
		*n_summed = slot->n_summed;
		const struct region_sums *sums = region_slot_sums(slot, n_requests, *n_summed);
		const struct tally *tallies = region_slot_tallies(slot, n_requests, sums->n_tallied);
		uint64_t exact_ns = sums->exact_ns;
		int64_t elapsed_ns = sums->elapsed_ns;
		account->calls = sums->calls;
		account->elapsed_ns = elapsed_ns > 0 ? (uint64_t)elapsed_ns : 0;
		for (size_t i = 0; i < n_requests; i++) {
			account->tallies[i] = tally_of_counter(sums->exact_counts[i], exact_ns, exact_ns);
			tally_add(&account->tallies[i], &tallies[i]);
		}
		atomic_thread_fence(memory_order_acquire);
		if (slot->n_summed == *n_summed)
			return true;
	}
	return false;
}

static bool has_possible_sums(const struct account *account, size_t n_requests, uint64_t n_summed) {
	for (const struct tally *tally = account->tallies; tally < account->tallies + n_requests; tally++)
		if (tally->low > tally->high || (!n_summed && (tally->high || tally->enabled_ns)))
			return false;
	return account->calls >= n_summed && (n_summed || !account->calls);
}

/* Gives whether the slot makes sense. What has ended is read before what has begun, since its owner may go on. */
static bool copy_slot(struct region_slot *slot, size_t n_requests, struct account *account) {
	uint64_t n_summed, n_dropped = slot->n_dropped, n_ended;
	account->n_failed = slot->n_failed;
	account->tallies = NEW_ARRAY(struct tally, n_requests);
	if (!copy_sums(slot, n_requests, account, &n_summed))
		return false;
	copy_text(account->name, slot->name, sizeof(account->name));
	account->crossed_by = slot->crossed_by;
	account->n_crossed = slot->n_crossed;
	account->n_stray_ends = slot->n_stray_ends;
	account->n_begun = slot->n_begun;
	return *account->name && !slot->name[REGION_NAME_MAX] && has_possible_sums(account, n_requests, n_summed) &&
	       !__builtin_add_overflow(n_summed, n_dropped, &n_ended) &&
	       !__builtin_add_overflow(n_ended, account->n_failed, &n_ended) &&
	       !__builtin_sub_overflow(account->n_begun, n_ended, &account->n_open);
}

static bool copy_slots(struct reader *reader) {
	uint64_t n_slots = min_u64(reader->table->n_slots, REGION_SLOTS);
	for (uint64_t number = 1; number <= n_slots; number++) {
		struct region_slot *slot = region_table_slot(reader->table, reader->n_requests, number);
		uint32_t state = slot->state;
		if (state == SLOT_UNNAMED)
			continue;
		struct account *account = APPEND(reader->accounts, reader->n_accounts);
		account->number = number;
		if (state > SLOT_VACANT || !copy_slot(slot, reader->n_requests, account))
			return false;
	}
	return true;
}

static int by_number(const void *a, const void *b) {
	const struct account *first = a, *second = b;
	return (first->number > second->number) - (first->number < second->number);
}

static int by_name(const void *a, const void *b) {
	int order = strcmp(((const struct account *)a)->name, ((const struct account *)b)->name);
	return order ? order : by_number(a, b);
}

static void absorb(struct account *sum, struct account *term, size_t n_requests) {
	if (!sum->n_crossed)
		sum->crossed_by = term->crossed_by;
	sum->n_crossed += term->n_crossed;
	sum->n_stray_ends += term->n_stray_ends;
	sum->n_begun += term->n_begun;
	sum->n_failed += term->n_failed;
	sum->n_open += term->n_open;
	sum->calls += term->calls;
	sum->elapsed_ns += term->elapsed_ns;
	for (size_t i = 0; i < n_requests; i++)
		tally_add(&sum->tallies[i], &term->tallies[i]);
	free(term->tallies);
}

static void sum_by_name(struct reader *reader) {
	if (!reader->n_accounts)
		return;
	struct account *accounts = reader->accounts;
	qsort(accounts, reader->n_accounts, sizeof(*accounts), by_name);
	size_t n_names = 1;
	for (size_t i = 1; i < reader->n_accounts; i++) {
		if (strcmp(accounts[i].name, accounts[n_names - 1].name) == 0)
			absorb(&accounts[n_names - 1], &accounts[i], reader->n_requests);
		else
			accounts[n_names++] = accounts[i];
	}
	reader->n_accounts = n_names;
	qsort(accounts, n_names, sizeof(*accounts), by_number);
}

static void PRINTF_LIKE(2) add_problem(struct reader *reader, const char *format, ...) {
	char text[2048];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	make_printable(text);
	*APPEND(reader->summary->problems, reader->summary->n_problems) = must(strdup(text));
}

static void tell_common_problems(struct reader *reader) {
	const struct region_table *table = reader->table;
	if (table->saw_failure) {
		char failure[sizeof(table->failure)];
		copy_text(failure, table->failure, sizeof(failure));
		add_problem(reader, "a thread could not count its regions (no-counter): %s", failure);
	}
	if (table->saw_other_version) {
		reader->common_cause = cause_name(CPCD__CAUSE__CAUSE_NO_COUNTER);
		add_problem(reader, "a program could not count its regions (no-counter): its libcpcd is of another release "
		                    "than this cpcctl; use both from one release");
	}
	if (table->n_slots > REGION_SLOTS) {
		reader->common_cause = cause_name(CPCD__CAUSE__CAUSE_TABLE_FULL);
		add_problem(reader,
		            "any region may lack calls (table-full): there is room for %d pairs of a thread and a name; "
		            "use fewer names, and end processes with exit(), which frees their room",
		            REGION_SLOTS);
	}
	if (table->saw_lost_marker) {
		reader->common_cause = cause_name(CPCD__CAUSE__CAUSE_TABLE_FULL);
		add_problem(reader, "any region may lack calls (table-full): a program ran out of memory, or had a million "
		                    "regions open in one thread; look for a loop that misses cpcd_region_end()");
	}
	if (table->saw_bad_name)
		add_problem(reader, "a marker was ignored, since its name was NULL, empty or over %d bytes long; rename it",
		            REGION_NAME_MAX);
	if (reader->n_accounts || reader->summary->n_problems)
		return;
	if (table->saw_library)
		add_problem(reader, "no region was seen: the command loaded libcpcd, but never called cpcd_region_begin()");
	else
		add_problem(reader, "no region was seen: mark some with cpcd_region_begin() and cpcd_region_end(), in a "
		                    "program that is not set-id and that inherits " REGION_VARIABLE " in its environment");
}

static bool may_name(struct reader *reader, uint64_t n_cases) {
	return n_cases && reader->n_named_problems++ < NAMED_PROBLEMS_MAX;
}

static const char *times(uint64_t n) {
	return n == 1 ? "time" : "times";
}

static void tell_unpaired_markers(struct reader *reader, const struct account *account) {
	if (may_name(reader, account->n_open))
		add_problem(reader,
		            "region '%s' was begun and never ended, %" PRIu64 " %s (" UNPAIRED_MARKER
		            "): its thread ended, crashed or still runs inside it, or misses cpcd_region_end()",
		            account->name, account->n_open, times(account->n_open));
	if (may_name(reader, account->n_crossed)) {
		const struct region_slot *outer = region_table_slot(reader->table, reader->n_requests, account->crossed_by);
		add_problem(reader,
		            "region '%s' was still open when '%.*s' ended around it, %" PRIu64 " %s (" UNPAIRED_MARKER
		            "): end the inner region first",
		            account->name, REGION_NAME_MAX, outer ? outer->name : "?", account->n_crossed,
		            times(account->n_crossed));
	}
	/* A crossed region has been dropped by the time that its own end comes. */
	uint64_t n_stray = excess(account->n_stray_ends, account->n_crossed);
	if (may_name(reader, n_stray))
		add_problem(reader,
		            "region '%s' was ended but not begun, %" PRIu64 " %s (" UNPAIRED_MARKER
		            "): begin and end it in one thread, with the same name",
		            account->name, n_stray, times(n_stray));
}

/* What a sample makes up for time off a PIC has the rate of the whole thread. A region has a rate of its own. */
static void scale_by_own_rate(struct tally *tally) {
	if (tally_is_bounded(tally) || tally->low != tally->high || tally->n_losses)
		return;
	long double scaled = tally->running_ns ? (long double)tally->low * tally->enabled_ns / tally->running_ns : 0;
	tally->count = scaled < 0x1p63L ? (uint64_t)(scaled + 0.5L) : BIT(63);
	tally->variance = 0;
}

static struct measurement measure(struct tally tally, uint64_t calls, const char *cause) {
	scale_by_own_rate(&tally);
	struct measurement measurement = {
		.state = (enum cpcd_state)tally_state(&tally),
		.count = tally_count(&tally),
		.low = tally.low,
		.high = tally_is_bounded(&tally) ? tally.high : (long double)INFINITY,
		.enabled_ns = tally.enabled_ns,
		.running_ns = tally.running_ns,
		.stddev = NAN,
		.cause = either_cause(cause, tally.cause ? cause_name(cause_index(tally.cause)) : NULL),
		.error = tally_error(&tally),
	};
	if (cause) {
		measurement.state = worse_state(measurement.state, calls ? CPCD_STATE_ESTIMATED : CPCD_STATE_WAITING);
		measurement.high = INFINITY;
		measurement.error = NAN;
	}
	return measurement;
}

static void add_total(struct reader *reader, const struct account *account) {
	const char *cause = account->n_open || account->n_crossed || account->n_stray_ends ? UNPAIRED_MARKER
	                    : account->n_failed ? cause_name(CPCD__CAUSE__CAUSE_NO_COUNTER)
	                                        : reader->common_cause;
	struct region_total *total = APPEND(reader->summary->totals, reader->summary->n_totals);
	*total = (struct region_total){
		.name = must(strdup(account->name)),
		.calls = account->calls,
		.elapsed_ns = account->elapsed_ns,
		.measurements = NEW_ARRAY(struct measurement, reader->n_requests),
	};
	for (size_t i = 0; i < reader->n_requests; i++)
		total->measurements[i] = measure(account->tallies[i], total->calls, cause);
}

static void summarize(struct reader *reader) {
	sum_by_name(reader);
	tell_common_problems(reader);
	for (const struct account *account = reader->accounts; account != reader->accounts + reader->n_accounts;
	     account++) {
		tell_unpaired_markers(reader, account);
		if (account->n_begun)
			add_total(reader, account);
	}
	if (reader->n_named_problems > NAMED_PROBLEMS_MAX)
		add_problem(reader, "%zu more problems with unpaired markers are not shown",
		            reader->n_named_problems - NAMED_PROBLEMS_MAX);
}

int region_summary_fill(struct region_summary *summary, struct region_table *table, size_t n_requests) {
	struct reader reader = {.table = table, .n_requests = n_requests, .summary = summary};
	bool is_sound = table->magic == REGION_MAGIC && table->version == REGION_VERSION &&
	                table->n_requests == n_requests && copy_slots(&reader);
	if (is_sound)
		summarize(&reader);
	for (size_t i = 0; i < reader.n_accounts; i++)
		free(reader.accounts[i].tallies);
	free(reader.accounts);
	return is_sound ? 0
	                : fail(-EBADMSG, "the command has overwritten the table of regions, so none of them can be "
	                                 "trusted; look for a stray pointer in it");
}

void region_summary_clear(struct region_summary *summary) {
	for (size_t i = 0; i < summary->n_totals; i++) {
		free((char *)summary->totals[i].name);
		free(summary->totals[i].measurements);
	}
	for (size_t i = 0; i < summary->n_problems; i++)
		free(summary->problems[i]);
	free(summary->totals);
	free(summary->problems);
	*summary = (struct region_summary){0};
}
