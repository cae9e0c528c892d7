#include <criterion/criterion.h>
#include <string.h>

#include "client/libcpcd/set.h"

static Cpcd__Set *parse(const char *spec) {
	struct refusal refusal = {0};
	Cpcd__Set *set = NULL;
	cr_assert_eq(spec_parse(spec, &set, &refusal), 0, "%s", refusal.text);
	return set;
}

Test(spec, keeps_names_modes_and_text) {
	Cpcd__Set *set = parse(" cycles , Instructions:uk,r1c2:u ");
	cr_assert_eq(set->n_requests, 3);
	cr_expect_str_eq(set->requests[0]->text, "cycles");
	cr_expect_eq(set->requests[0]->mode, CPCD__MODE__MODE_DEFAULT);
	cr_expect_str_eq(set->requests[1]->event, "Instructions");
	cr_expect_eq(set->requests[1]->mode, CPCD__MODE__MODE_ALL);
	cr_expect_str_eq(set->requests[2]->text, "r1c2:u");
	cr_expect_eq(set->requests[2]->mode, CPCD__MODE__MODE_USER);
	set_free(set);
}

Test(spec, numbers_groups_and_spreads_their_mode) {
	Cpcd__Set *set = parse("{a,b}:k,c,{d}");
	cr_assert_eq(set->n_requests, 4);
	const uint32_t groups[] = {1, 1, 0, 2};
	for (size_t i = 0; i < 4; i++) {
		cr_expect_eq(set->requests[i]->group, groups[i]);
		cr_expect_eq(set->requests[i]->mode, i < 2 ? CPCD__MODE__MODE_KERNEL : CPCD__MODE__MODE_DEFAULT);
	}
	set_free(set);
}

Test(spec, reads_terms) {
	Cpcd__Set *set = parse("cpu/event=0xc2, cmask=10,inv/u,msr/tsc/");
	cr_assert_eq(set->n_requests, 2);
	const Cpcd__Request *request = set->requests[0];
	cr_expect_str_eq(request->pmu, "cpu");
	cr_expect_eq(request->mode, CPCD__MODE__MODE_USER);
	cr_assert_eq(request->n_attributes, 3);
	cr_expect_eq(request->attributes[0]->value, 0xc2);
	cr_expect_eq(request->attributes[1]->value, 10);
	cr_expect(request->attributes[2]->bare && request->attributes[2]->value == 1);
	cr_expect_str_eq(set->requests[1]->text, "msr/tsc/");
	set_free(set);
}

Test(spec, keeps_the_qualifiers_of_an_off_core_name) {
	Cpcd__Set *set = parse("OCR:request=A:RESPONSE=B.C:u,cpu/OCR:request=A,inv/");
	cr_assert_eq(set->n_requests, 2);
	cr_expect_str_eq(set->requests[0]->event, "OCR:request=A:RESPONSE=B.C");
	cr_expect_eq(set->requests[0]->mode, CPCD__MODE__MODE_USER);
	cr_expect_str_eq(set->requests[1]->attributes[0]->name, "OCR:request=A");
	set_free(set);
}

static struct cpcd_set *new_set(const char *spec) {
	struct cpcd_set *set = NULL;
	cr_assert_eq(cpcd_set_new(spec, &set), 0, "%s", cpcd_last_error());
	return set;
}

Test(spec, keeps_names_and_periods_from_the_daemon) {
	struct cpcd_set *set = new_set("cpu/event=0x51,period=100003,name='A.B:c1, {x}/y=\"z\"'/k,a/name=b:c/,"
	                               "a/name=\"it's\",metric-id=m/,a");
	cr_assert_eq(cpcd_set_size(set), 4);
	cr_expect_str_eq(set_request_name(set, 0), "A.B:c1, {x}/y=\"z\"");
	cr_expect_eq(set->wire->requests[0]->n_attributes, 1);
	cr_expect_eq(set->wire->requests[0]->mode, CPCD__MODE__MODE_KERNEL);
	cr_expect_str_eq(set_request_name(set, 1), "b:c");
	cr_expect_str_eq(set_request_name(set, 2), "it's");
	cr_expect_eq(set->wire->requests[2]->n_attributes, 0);
	cr_expect_null(set_request_name(set, 3));
	cpcd_set_free(set);
}

Test(spec, leaves_the_parts_of_a_name_to_the_daemon) {
	Cpcd__Set *set = parse("skl::A:B:c=1:u,syscalls:sys_enter_*,a:uD,a : k");
	const char *events[] = {"skl::A:B:c=1", "syscalls:sys_enter_*", "a:uD", "a"};
	cr_assert_eq(set->n_requests, ARRAY_SIZE(events));
	for (size_t i = 0; i < ARRAY_SIZE(events); i++)
		cr_expect_str_eq(set->requests[i]->event, events[i]);
	cr_expect_eq(set->requests[0]->mode, CPCD__MODE__MODE_USER);
	set_free(set);
}

Test(spec, knows_which_requests_name_a_mode) {
	struct cpcd_set *set = new_set("a:u,a:Dk,a:b:u=1:c=2,cpu/a/pu,{a}:Wk,a,a:D,a:uops,{a}:W,a/name=b:u/");
	for (size_t i = 0; i < cpcd_set_size(set); i++)
		cr_expect_eq(set_request_has_mode(set, i), i < 5, "%s", cpcd_set_request(set, i));
	cpcd_set_free(set);
}

Test(spec, selects_requests_with_their_groups) {
	struct cpcd_set *set = new_set("a, mine{b:k,c/name='x,y'/,d}:uW,{e},{f}:D");
	cr_expect_eq(set_request_group(set, 0), 0);
	cr_expect_eq(set_request_group(set, 4), 2);
	char *spec = set_select(set, (size_t[]){0, 1, 2, 4, 5}, 5);
	cr_expect_str_eq(spec, "a,{b:k,c/name='x,y'/}:uW,{e},{f}:D");
	free(spec);
	cpcd_set_free(set);
}

Test(spec, says_what_is_wrong) {
	static const char *const cases[][2] = {
		{"", "name of an event"},
		{"a,,b", "at ',b'"},
		{"a b", "expected ','"},
		{"{a,b", "'}'"},
		{"{a,{b}}", "name of an event"},
		{"{a}:z", "not a mode"},
		{"{a}:uh", "modifier h"},
		{"cpu/a/I", "modifier I"},
		{"cpu/a/:e", "--passes"},
		{"{a}:b", "modifier b"},
		{"cpu/a,name='x/", "closing quote"},
		{"cpu/a,name='x\ny'/", "printable"},
		{"cpu/a,name=/", "a name of"},
		{"cpu/a,period=x/", "not a value for period"},
		{"cpu/a,freq=99/", "for sampling"},
		{"cpu/a,percore=1/", "--per-core"},
		{"cpu/event=0x76junk/", "'0x76junk' is not a value"},
		{"cpu/event=-1/", "'-1' is not a value"},
		{"cpu/event=0x10000000000000000/", "64 bits"},
		{"cpu/event=1", "closing '/'"},
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct refusal refusal = {0};
		Cpcd__Set *set = NULL;
		cr_expect_eq(spec_parse(cases[i][0], &set, &refusal), -EINVAL, "%s", cases[i][0]);
		cr_expect(strstr(refusal.text, cases[i][1]), "%s: %s", cases[i][0], refusal.text);
	}
}
