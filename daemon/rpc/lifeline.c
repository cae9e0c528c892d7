#include "daemon/rpc/lifeline.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "proto/util/support.h"

#define SEALS (F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE)

/* The word is a robust futex that is never let go. Unlike libc's, it has no pointers beside it for clients to see. */
static bool hold_until_exit(uint32_t *word) {
	static struct robust_list_head head;
	static struct robust_list entry = {&head.list};
	*word = (uint32_t)gettid();
	head = (struct robust_list_head){.list = {&entry}, .futex_offset = (long)((uintptr_t)word - (uintptr_t)&entry)};
	return syscall(SYS_set_robust_list, &head, sizeof(head)) == 0;
}

static int make_lifeline(void) {
	uint32_t *word = MAP_FAILED;
	int fd = memfd_create("cpcd-lifeline", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd >= 0 && ftruncate(fd, sizeof(*word)) == 0)
		word = mmap(NULL, sizeof(*word), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (word != MAP_FAILED && fcntl(fd, F_ADD_SEALS, SEALS) == 0 && hold_until_exit(word))
		return fd;
	if (word != MAP_FAILED)
		munmap(word, sizeof(*word));
	close_fd(&fd);
	return -1;
}

int lifeline_fd(void) {
	static int fd = -1;
	if (fd < 0)
		fd = make_lifeline();
	return fd;
}
