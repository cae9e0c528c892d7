/* The full screen and single keys of the terminal on standard input and output. */
#pragma once

#include <stdbool.h>

bool terminal_is_usable(void);

/* Leaving may be repeated. It also happens at exit(), and at any fatal signal that can be caught. */
int terminal_enter(void);
void terminal_leave(void);

void terminal_size(int *width, int *height);

enum key {
	KEY_NONE = 0x100,
	KEY_HANG_UP,
	KEY_UP,
	KEY_DOWN,
	KEY_LEFT,
	KEY_RIGHT,
	KEY_PAGE_UP,
	KEY_PAGE_DOWN,
	KEY_HOME
};

/* A character or an enum key. Never waits. */
int terminal_read_key(void);
