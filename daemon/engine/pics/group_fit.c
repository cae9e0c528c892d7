#include "daemon/engine/pics/group_fit.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "pcbe/perf/perf.h"

struct phrase {
	char text[160];
};

static bool all_fit(const struct tap *const *taps, size_t n_taps, struct resources available) {
	struct need needs[PIC_LIMIT], *distinct[PIC_LIMIT];
	struct place places[PIC_LIMIT];
	size_t n_needs = 0;
	for (const struct tap *const *tap = taps; tap < taps + n_taps; tap++) {
		for (size_t i = 0; i < (*tap)->n_members; i++) {
			size_t same = 0;
			while (same < n_needs && !encoding_equal(&needs[same].encoding, &(*tap)->members[i]))
				same++;
			if (same == PIC_LIMIT)
				return false;
			needs[same] = (struct need){(*tap)->members[i], {.pic = -1}};
			distinct[same] = &needs[same];
			n_needs += same == n_needs;
		}
	}
	return placement_find(distinct, n_needs, available, places);
}

static bool fits(const struct tap *tap, uint64_t pics, unsigned extras) {
	return all_fit(&tap, 1, (struct resources){.pics = pics, .extras = extras});
}

PRINTF_LIKE(3) static void add_words(struct phrase *phrase, const char *joint, const char *format, ...) {
	char words[sizeof(phrase->text)];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(words, sizeof(words), format, arguments);
	va_end(arguments);
	size_t length = strlen(phrase->text);
	if (snprintf(phrase->text + length, sizeof(phrase->text) - length, "%s%s", length ? joint : "", words) < 0)
		phrase->text[length] = '\0';
}

/* Such as "4 general and 3 fixed". */
static struct phrase pics_in_words(uint64_t pics) {
	struct phrase phrase = {""};
	if (pics & GENERAL_PICS)
		add_words(&phrase, "", "%u general", count_bits(pics & GENERAL_PICS));
	if (pics & ~GENERAL_PICS)
		add_words(&phrase, " and ", "%u fixed", count_bits(pics & ~GENERAL_PICS));
	return phrase;
}

static bool has_nmi_watchdog(const struct bank *bank) {
	struct cpu_list cpus;
	return bank->pmu->is_shared && bank->pmu->kind == PMU_CORE && perf_watchdog_is_on() &&
	       cpu_list_read(AT_FDCWD, "/proc/sys/kernel/watchdog_cpumask", &cpus) == 0 && cpu_list_has(&cpus, bank->cpu);
}

static int refuse_crowded(const struct bank *bank, const struct tap *tap, struct refusal *refusal) {
	uint64_t foreign = bank->pmu->pics & ~bank->free_pics, reserved = bank->free_pics & ~bank->available.pics;
	bool watchdog = foreign && has_nmi_watchdog(bank), others = count_bits(foreign) > watchdog;
	struct phrase holders = {""}, remedies = {""};
	if (tap->n_members > 1)
		add_words(&remedies, "", "make the group smaller");
	if (foreign)
		add_words(&holders, "", "%s %s",
		          !others                ? "the NMI watchdog holds"
		          : watchdog             ? "the NMI watchdog, which takes one, and others such as perf hold"
		          : bank->pmu->is_shared ? "others such as perf hold"
		                                 : "others, such as a profiler or a watchdog, hold",
		          pics_in_words(foreign).text);
	if (others)
		add_words(&remedies, ", or ", "stop the others ('cpcctl status' shows their PICs)");
	if (watchdog)
		add_words(&remedies, ", or ", "run 'sysctl kernel.nmi_watchdog=0'");
	if (reserved) {
		add_words(&holders, ", and ", "'reserve' keeps %s", pics_in_words(reserved).text);
		add_words(&remedies, ", or ", "lower 'reserve'");
	}
	return refuse(refusal, RESOURCE_UNAVAIL, "%s on CPU %u: of %s PICs, %s; %s",
	              tap->n_members > 1 ? "too few PICs are free for its group" : "no PIC that can count it is free",
	              bank->cpu, pics_in_words(bank->pmu->pics).text, holders.text, remedies.text);
}

int group_fit_check(const struct bank *bank, const struct tap *tap, struct refusal *refusal) {
	const struct pmu *pmu = bank->pmu;
	if (fits(tap, bank->available.pics, bank->available.extras))
		return 0;
	if (!fits(tap, pmu->pics, ~0U))
		return refuse(refusal, CONFLICTING_REQS,
		              "its group of %zu cannot be on the %s PICs of %s at one time; make the group smaller",
		              tap->n_members, pics_in_words(pmu->pics).text, pmu->name);
	if (!fits(tap, bank->available.pics, ~0U))
		return refuse_crowded(bank, tap, refusal);
	return refuse(refusal, RESOURCE_UNAVAIL,
	              "PICs are free on CPU %u, but another user of the counters, such as perf, holds an extra register "
	              "that %s needs for its filter; stop that user",
	              bank->cpu, tap->n_members > 1 ? "its group" : "it");
}

bool group_fit_takes_turns(const struct bank *bank, struct tap *const *taps, size_t n_taps) {
	return n_taps > 1 && fits(taps[0], bank->available.pics, bank->available.extras) &&
	       !all_fit((const struct tap *const *)taps, n_taps, bank->available);
}
