#include <criterion/criterion.h>
#include <errno.h>

#include "proto/util/cpu_list.h"

Test(support, cpu_lists_round_trip) {
	struct cpu_list list;
	cr_assert_eq(cpu_list_parse("70, 1-3,63-64,8191", &list), 0);
	cr_expect_eq(cpu_list_count(&list), 7);
	char *text = cpu_list_format(&list);
	cr_expect_str_eq(text, "1-3,63-64,70,8191");
	free(text);
}

Test(support, bad_cpu_lists_are_refused) {
	static const char *const cases[] = {"1,", "3-1", "-1", "8192", "1 2", "a", "4294967297"};
	struct cpu_list list;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		cr_expect_eq(cpu_list_parse(cases[i], &list), -EINVAL, "%s", cases[i]);
}

Test(support, only_printable_text_survives) {
	char text[] = "a\033[0m\n\xc3\xa9\xc2\x9b\xed\xa0\x80\xc3";
	make_printable(text);
	cr_expect_str_eq(text, "a?[0m?\xc3\xa9??????");
}

Test(support, an_array_grows_again_after_it_has_shrunk) {
	unsigned *numbers = NULL;
	size_t n_numbers = 0;
	for (size_t kept = 0; kept < 40; kept++) {
		for (n_numbers = kept; n_numbers < 2 * kept + 3;) {
			unsigned *added = ARRAY_APPEND(numbers, n_numbers);
			cr_assert(added && !*added);
			*added = (unsigned)n_numbers;
		}
		for (size_t i = 0; i < n_numbers; i++)
			cr_assert_eq(numbers[i], i + 1);
	}
	free(numbers);
}
