/* What a command's file says of whether a preloaded library can serve it. */
#pragma once

#include <stdbool.h>

/* Looks for it as execvp() would, and warns if its calls will not reach the library. Gives whether there is one. */
bool program_check(const char *name);
