/* A libcpc program that is signalled at every 100th page fault. cc cpc_overflow.c $(pkg-config --cflags --libs cpc) */
#include <libcpc.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static cpc_t *cpc;
static cpc_set_t *set;
static volatile sig_atomic_t n_notices;

static void on_overflow(int signal_number, siginfo_t *info, void *context) {
	(void)context;
	if (signal_number == SIGEMT && info->si_code == EMT_CPCOVF && cpc_set_restart(cpc, set) == 0)
		n_notices++;
}

int main(void) {
	size_t page = (size_t)getpagesize();
	volatile char *memory = mmap(NULL, 1000 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	madvise((void *)memory, 1000 * page, MADV_NOHUGEPAGE);
	sigaction(SIGEMT, &(struct sigaction){.sa_sigaction = on_overflow, .sa_flags = SA_SIGINFO}, NULL);

	if (!(cpc = cpc_open(CPC_VER_CURRENT)) || !(set = cpc_set_create(cpc)) ||
	    cpc_set_add_request(cpc, set, "page-faults", UINT64_MAX - 99, CPC_COUNT_USER | CPC_OVF_NOTIFY_EMT, 0, NULL) <
	        0 ||
	    cpc_bind_curlwp(cpc, set, 0) < 0) {
		fprintf(stderr, "%s\n", cpc_last_error());
		return 1;
	}
	for (size_t i = 0; i < 1000; i++)
		memory[i * page] = 1;
	cpc_close(cpc);
	printf("%d notices\n", n_notices);
	return 0;
}
