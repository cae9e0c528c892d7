#pragma once

#include <stdio.h>

/* Runs statements that write to `file`, and gives what they wrote. The text lasts until the next use. */
#define CAPTURE(...)                                                                                                   \
	({                                                                                                                 \
		static char captured[16384];                                                                                   \
		captured[0] = '\0';                                                                                            \
		FILE *file = fmemopen(captured, sizeof(captured), "w");                                                        \
		__VA_ARGS__;                                                                                                   \
		fclose(file);                                                                                                  \
		captured;                                                                                                      \
	})
