#include <criterion/criterion.h>

#include "daemon/engine/ledger.h"

static void take(struct ledger *ledger, uint64_t time_ns, uint64_t value) {
	struct snapshot snapshot = {.pics = 1, .values = {value}, .stamps = {{time_ns, time_ns}}, .time_ns = time_ns};
	ledger_take(ledger, &snapshot, NULL, true);
}

Test(ledger, a_counter_that_someone_zeroed_is_not_taken_for_a_wrap) {
	struct pmu pmu = {.pics = 1, .general_width = 48};
	struct ledger ledger = {.pmu = &pmu};
	struct tally total = {0};
	struct tap tap = {.members = &(struct encoding){.pmu = &pmu, .pics = 1}, .n_members = 1, .totals = &total};
	struct turn turn;
	bool changed;
	cr_assert_eq(ledger_add_tap(&ledger, &tap, &changed), 0);
	cr_assert_eq(rotation_next(&ledger.rotation, ledger.claims, ledger.n_claims, (struct resources){1, 0}, &turn), 0);
	ledger_place(&ledger, &turn);
	take(&ledger, NS_PER_S, 5000);
	take(&ledger, 2 * NS_PER_S, 6000);
	take(&ledger, 3 * NS_PER_S, 10);
	ledger_remove_tap(&ledger, &tap, &changed);
	ledger_clear(&ledger);
	cr_expect_eq(total.low, 1000);
	cr_expect_eq(tally_state(&total), CPCD__STATE__ESTIMATED);
}
