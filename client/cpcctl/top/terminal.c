#include "client/cpcctl/top/terminal.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "client/cpcctl/message.h"

/* The alternate screen, with no cursor and no wrapping; and back. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[m\033[?7h\033[?25h\033[?1049l"
#define ESCAPE '\033'

static struct termios saved;
static volatile sig_atomic_t entered;

bool terminal_is_usable(void) {
	const char *type = getenv("TERM");
	return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && type && *type && strcmp(type, "dumb") != 0;
}

void terminal_leave(void) {
	if (!entered)
		return;
	entered = false;
	tcsetattr(STDIN_FILENO, TCSANOW, &saved);
	ssize_t written = write(STDOUT_FILENO, LEAVE, strlen(LEAVE));
	(void)written;
}

static void leave_and_die(int number) {
	terminal_leave();
	raise(number);
}

static void guard_exits(void) {
	static const int fatal[] = {SIGABRT, SIGALRM, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGUSR1, SIGUSR2, SIGXCPU};
	static bool guarded;
	if (guarded)
		return;
	guarded = true;
	atexit(terminal_leave);
	for (size_t i = 0; i < ARRAY_SIZE(fatal); i++) {
		struct sigaction action;
		if (sigaction(fatal[i], NULL, &action) == 0 && action.sa_handler == SIG_DFL)
			sigaction(fatal[i], &(struct sigaction){.sa_handler = leave_and_die, .sa_flags = (int)SA_RESETHAND}, NULL);
	}
}

int terminal_enter(void) {
	guard_exits();
	/* In the background this stops us, and so the settings that we save are not those of the shell's line editor. */
	tcdrain(STDIN_FILENO);
	if (!entered && tcgetattr(STDIN_FILENO, &saved) < 0)
		return fail(-EIO, "cannot read the terminal's settings: %s; try --batch", strerror(errno));
	struct termios keys = saved;
	keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
	keys.c_cc[VMIN] = 1;
	keys.c_cc[VTIME] = 0;
	entered = true;
	if (tcsetattr(STDIN_FILENO, TCSANOW, &keys) == 0 && write(STDOUT_FILENO, ENTER, strlen(ENTER)) > 0)
		return 0;
	int error = errno;
	terminal_leave();
	return fail(-EIO, "cannot set up the terminal: %s; try --batch", strerror(error));
}

void terminal_size(int *width, int *height) {
	struct winsize size = {0};
	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	*width = size.ws_col ? size.ws_col : 80;
	*height = size.ws_row ? size.ws_row : 24;
}

static int read_byte(void) {
	unsigned char byte;
	if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) <= 0)
		return KEY_NONE;
	return read(STDIN_FILENO, &byte, 1) == 1 ? byte : KEY_HANG_UP;
}

int terminal_read_key(void) {
	int byte = read_byte();
	if (byte != ESCAPE || ((byte = read_byte()) != '[' && byte != 'O'))
		return byte;
	int first = byte = read_byte();
	while ((byte >= '0' && byte <= '9') || byte == ';')
		byte = read_byte();
	switch (byte == '~' ? first : byte) {
	case 'A':
		return KEY_UP;
	case 'B':
		return KEY_DOWN;
	case 'C':
		return KEY_RIGHT;
	case 'D':
		return KEY_LEFT;
	case 'H':
	case '1':
		return KEY_HOME;
	case '5':
		return KEY_PAGE_UP;
	case '6':
		return KEY_PAGE_DOWN;
	default:
		return KEY_NONE;
	}
}
