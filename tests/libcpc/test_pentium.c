/* What version 1 does without a daemon. */
#include <criterion/criterion.h>
#include <stdio.h>

#include "client/libcpc/pentium.h"

#define LINE_SIZE 1024

static char labels[256];

/* Sorts each message under the label that the vectors use. */
static void __attribute__((format(printf, 2, 0))) hear(const char *function, const char *format, va_list arguments) {
	static const char *const kinds[][2] = {
		{"cannot count", "bad-event"},       {"is not a value", "bad-value"}, {"needs a value", "missing-value"},
		{"no value", "flag-takes-no-value"}, {"twice", "repeated"},           {"grammar", "bad-token"},
		{"two events", "need-two-events"},   {"at most", "too-long"},
	};
	char text[600];
	vsnprintf(text, sizeof(text), format, arguments);
	cr_assert_str_eq(function, "cpc_strtoevent");
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (strstr(text, kinds[i][0]))
			snprintf(strchr(labels, 0), 32, "%s%s", *labels ? "," : "", kinds[i][1]);
}

static int parse(int cpuver, const char *spec, cpc_event_t *event) {
	labels[0] = '\0';
	cpc_seterrfn(hear);
	return cpc_strtoevent(cpuver, spec, event);
}

static FILE *open_rows(const char *name) {
	char path[LINE_SIZE];
	const char *directory = getenv("CPCD_TEST_DATA");
	if (!directory)
		cr_skip_test("CPCD_TEST_DATA does not name the test data");
	snprintf(path, sizeof(path), "%s/%s", directory, name);
	FILE *rows = fopen(path, "r");
	cr_assert(rows && fgets(path, sizeof(path), rows), "cannot read %s", name);
	return rows;
}

static bool read_row(FILE *rows, char *line, char **columns, size_t n_columns) {
	if (!fgets(line, LINE_SIZE, rows))
		return false;
	for (size_t i = 0; i < n_columns; i++)
		columns[i] = strsep(&line, "\t\n");
	return true;
}

static int number(const char *text) {
	return (int)strtol(text, NULL, 0);
}

static void describe_requests(const cpc_event_t *event, char *text) {
	for (unsigned pic = 0; pic < PENTIUM_PICS; pic++) {
		struct pentium_request request;
		pentium_request(event, pic, &request);
		text += sprintf(text, "%s%s flags=0x%x", pic ? "; " : "", request.event, request.flags);
		for (size_t i = 0; i < request.n_attrs; i++)
			text += sprintf(text, " %s=0x%" PRIx64, request.attrs[i].ca_name, request.attrs[i].ca_val);
	}
}

Test(pentium, matches_every_vector) {
	enum {
		ID,
		CPUVER,
		SPEC,
		RESULT,
		PES0,
		PES1,
		ERRORS,
		PRINTED,
		REQUESTS,
		KIND,
		NOTE,
		N_COLUMNS
	};
	FILE *rows = open_rows("spec-vectors.tsv");
	char line[LINE_SIZE], *row[N_COLUMNS], requests[LINE_SIZE];
	int n_quirks = 0;
	while (read_row(rows, line, row, N_COLUMNS)) {
		cpc_event_t event;
		int n_faults = parse(number(row[CPUVER]), row[SPEC], &event);
		if (strcmp(row[KIND], "quirk") == 0) {
			labels[strcspn(labels, ",")] = '\0';
			cr_expect(n_faults > 0 && strcmp(labels, strrchr(row[NOTE], ' ') + 1) == 0, "row %s: %s", row[ID], labels);
			n_quirks++;
			continue;
		}
		cr_expect_eq(n_faults, number(row[RESULT]), "row %s", row[ID]);
		bool silent = !n_faults || strcmp(row[ERRORS], "bad-cpuver") == 0;
		cr_expect_str_eq(labels, silent ? "" : row[ERRORS], "row %s: %s", row[ID], labels);
		if (n_faults)
			continue;
		cr_expect(event.ce_pes[0] == strtoul(row[PES0], NULL, 0) && event.ce_pes[1] == strtoul(row[PES1], NULL, 0),
		          "row %s: %#x %#x", row[ID], event.ce_pes[0], event.ce_pes[1]);
		char *printed = cpc_eventtostr(&event);
		cr_expect_str_eq(printed, row[PRINTED], "row %s: %s", row[ID], printed);
		free(printed);
		describe_requests(&event, requests);
		cr_expect_str_eq(requests, row[REQUESTS], "row %s: %s", row[ID], requests);
	}
	fclose(rows);
	cr_assert_eq(n_quirks, 5);
}

static void count_name(void *n_names, int regno, const char *name, uint8_t bits) {
	(void)bits;
	cr_assert(*name && (regno == 0 || regno == 1));
	++*(int *)n_names;
}

Test(pentium, knows_every_event_and_no_other) {
	enum {
		FAMILY,
		NAME,
		CODE,
		PICS,
		NEEDS_MMX,
		N_COLUMNS
	};
	FILE *rows = open_rows("p5-p6-events.tsv");
	char line[LINE_SIZE], *row[N_COLUMNS];
	int n_expected = 0, n_walked = 0;
	while (read_row(rows, line, row, N_COLUMNS)) {
		int plain = strcmp(row[FAMILY], "p5") == 0 ? CPC_PENTIUM : CPC_PENTIUM_PRO;
		for (int cpuver = plain + number(row[NEEDS_MMX]); cpuver <= plain + 1; cpuver++)
			for (unsigned pic = 0; pic < PENTIUM_PICS; pic++)
				if (strchr(row[PICS], '0' + (int)pic) && ++n_expected)
					cr_expect_str_eq(pentium_event_name(cpuver, pic, (unsigned)number(row[CODE])), row[NAME]);
	}
	fclose(rows);
	for (int cpuver = CPC_PENTIUM - 1; cpuver <= CPC_PENTIUM_PRO_MMX + 1; cpuver++)
		for (int regno = -1; regno <= 2; regno++)
			cpc_walk_names(cpuver, regno, &n_walked, count_name);
	cr_assert(n_expected > 0 && n_walked == n_expected);
}

static void random_spec(unsigned *seed, int cpuver, char *spec) {
	static const char *const flags[] = {"sys", "nouser", "noedge", "pc", "int", "inv"}, *const pics[] = {"", "0", "1"};
	int n_codes = is_p6(cpuver) ? 256 : 64;
	spec += sprintf(spec, "pic1=%d,%#o", rand_r(seed) % n_codes, (unsigned)(rand_r(seed) % n_codes));
	for (int n = rand_r(seed) % 6; n--;)
		spec += sprintf(spec, ",%s%s", flags[rand_r(seed) % (is_p6(cpuver) ? 6 : 4)], pics[rand_r(seed) % 3]);
	for (int mask = 0; mask < 4 && is_p6(cpuver); mask++)
		if (rand_r(seed) % 2)
			spec += sprintf(spec, ",%cmask%d=%d", "cu"[mask / 2], mask % 2, rand_r(seed) % 256);
}

Test(pentium, random_specs_survive_printing) {
	unsigned seed = 6;
	for (int i = 0; i < 3000; i++) {
		char spec[256];
		int cpuver = CPC_PENTIUM + i % 4;
		random_spec(&seed, cpuver, spec);
		cpc_event_t first, second;
		cr_assert_eq(parse(cpuver, spec, &first), 0, "%s", spec);
		char *printed = cpc_eventtostr(&first);
		cr_assert_eq(parse(cpuver, printed, &second), 0, "%s", printed);
		/* Printing drops noedge from a P5 counter that is off. */
		for (unsigned shift = 0; shift <= 16 && !is_p6(cpuver); shift += 16)
			if (!(first.ce_cesr >> shift & 0xc0))
				first.ce_cesr &= ~(0x100U << shift);
		cr_assert(!memcmp(first.ce_pes, second.ce_pes, sizeof(first.ce_pes)), "%s became %s", spec, printed);
		free(printed);
	}
}

Test(pentium, refuses_no_spec_and_a_huge_one) {
	static char huge[100000];
	cpc_event_t event;
	cr_assert(parse(CPC_PENTIUM, NULL, &event) == 1 && !*labels);
	memset(huge, 'x', sizeof(huge) - 1);
	cr_assert_eq(parse(CPC_PENTIUM, huge, &event), 2);
	cr_assert_str_eq(labels, "too-long,need-two-events");
	cr_assert_null(cpc_eventtostr(&(cpc_event_t){.ce_cpuver = CPC_ULTRA1}));
}

Test(pentium, describes_the_four_processors) {
	cr_assert(cpc_version(0) == 2 && cpc_version(1) == 1 && cpc_version(2) == 2 && cpc_version(3) == 0);
	cr_assert_str_eq(cpc_getcciname(CPC_PENTIUM_PRO_MMX), "Pentium Pro with MMX, Pentium II");
	cr_assert(cpc_getnpic(CPC_PENTIUM) == 2 && cpc_getcpuref(CPC_PENTIUM));
	cr_assert(strstr(cpc_getusage(CPC_PENTIUM_PRO), "umask") && !strstr(cpc_getusage(CPC_PENTIUM), "umask"));
	cr_assert(!cpc_getcciname(-1) && !cpc_getcpuref(-1) && !cpc_getusage(-1) && !cpc_getnpic(-1));
}

Test(pentium, adds_and_subtracts_events) {
	cpc_event_t early = {1, 10, 100, {1, 2}, {3, 4}}, late = {2, 20, 300, {5, 9}, {6, 7}}, out = {0};
	cpc_event_diff(&out, &early, &late);
	cr_assert(out.ce_hrt == 10 && CPC_TICKREG(&out) == (uint64_t)-200 && out.ce_pic[1] == (uint64_t)-7);
	cpc_event_accum(&out, &late);
	cpc_event_accum(&out, &early);
	cr_assert(out.ce_hrt == 20 && out.ce_tsc == 200 && out.ce_pic[0] == 2 && out.ce_pic[1] == 4);
	cr_assert(!out.ce_cpuver && !out.ce_pes[0]);
}

Test(pentium, a_leading_zero_is_octal) {
	cpc_event_t octal, hexadecimal;
	cr_assert_eq(cpc_strtoevent(CPC_PENTIUM_PRO, "pic0=0300,pic1=0171,umask0=010,cmask1=011", &octal), 0);
	cr_assert_eq(cpc_strtoevent(CPC_PENTIUM_PRO, "pic0=0xc0,pic1=0x79,umask0=0x8,cmask1=0x9", &hexadecimal), 0);
	cr_assert_arr_eq(octal.ce_pes, hexadecimal.ce_pes, sizeof(octal.ce_pes));
}
