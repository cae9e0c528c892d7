#include <criterion/criterion.h>

#include "client/cpcctl/output/text.h"
#include "tests/cpcctl/capture.h"

#define EXPECT_NUMBER(call, expected)                                                                                  \
	do {                                                                                                               \
		struct number_text number = call;                                                                              \
		cr_expect_str_eq(number.text, expected);                                                                       \
	} while (0)

Test(text, numbers) {
	EXPECT_NUMBER(grouped(999, 0), "999");
	EXPECT_NUMBER(grouped(999.999, 2), "1,000.00");
	EXPECT_NUMBER(grouped(-123456, 0), "-123,456");
	EXPECT_NUMBER(grouped(1e300, 3), "1e+300");
	EXPECT_NUMBER(plain(0), "0");
	EXPECT_NUMBER(plain(1000), "1000");
	EXPECT_NUMBER(plain(2.5), "2.5");
	EXPECT_NUMBER(plain(UINT64_MAX - 1), "18446744073709551614");
	EXPECT_NUMBER(abbreviated(0), "0");
	EXPECT_NUMBER(abbreviated(0.4), "0.4");
	EXPECT_NUMBER(abbreviated(999.6), "1.00k");
	EXPECT_NUMBER(abbreviated(45.64e6), "45.6M");
}

Test(text, a_part_never_rounds_to_all_or_nothing) {
	EXPECT_NUMBER(percentage(1, 1), "100.0");
	EXPECT_NUMBER(percentage(0.99999, 1), "99.9");
	EXPECT_NUMBER(percentage(0.00001, 2), "0.01");
}

Test(text, fields_stay_text) {
	cr_expect_str_eq(CAPTURE(put_field(file, "a,\"b\"", ",")), "\"a,\"\"b\"\"\"");
	cr_expect_str_eq(CAPTURE(put_field(file, "a,b", ";")), "a,b");
	cr_expect_str_eq(CAPTURE(put_field(file, "=1+1", ",")), "'=1+1");
	cr_expect_str_eq(CAPTURE(put_field(file, " @x", ",")), "' @x");
	cr_expect_str_eq(CAPTURE(put_field(file, "a\n\033[2J\xff", ",")), "a??[2J?");
	cr_expect_str_eq(CAPTURE(put_field(file, "", ",")), "");
}

Test(text, json_strings) {
	cr_expect_str_eq(CAPTURE(put_json(file, "\"\\\n\033\x7f\xc2\x9b\xff\xc3\xa4\xc3")),
	                 "\"\\\"\\\\\\u000a\\u001b\\u007f\\u009b\\ufffd\xc3\xa4\\ufffd\"");
}

Test(text, fitting_counts_columns) {
	cr_expect_str_eq(CAPTURE(put_fitted(file, "abc", 5, false)), "abc  ");
	cr_expect_str_eq(CAPTURE(put_fitted(file, "abcdef", 4, false)), "abc+");
	cr_expect_str_eq(CAPTURE(put_fitted(file, "abcdef", 4, true)), "+def");
	cr_expect_str_eq(CAPTURE(put_fitted(file, "abcdef", 1, true)), "+");
	cr_expect_str_eq(CAPTURE(put_fitted(file, "\u6f22\u5b57\u6f22", 4, false)), "\u6f22+ ");
}

Test(text, wrapping) {
	cr_expect_str_eq(CAPTURE(put_wrapped(file, "one two\nthree", 3, 2, 10)), "one two\n  three\n");
}
