#include "client/cpcctl/info/known_work.h"

#include <sys/mman.h>
#include <sys/resource.h>

bool run_loop(unsigned long n) {
#if defined(__x86_64__) || defined(__i386__)
	__asm__ volatile("1: dec %0\n\tjnz 1b" : "+r"(n) : : "cc");
#elif defined(__aarch64__)
	__asm__ volatile("1: subs %0, %0, #1\n\tb.ne 1b" : "+r"(n) : : "cc");
#endif
	return n == 0;
}

/* A sanitizer's check would touch pages of its own. */
__attribute__((no_sanitize("address"))) bool touch_pages(unsigned long n) {
	size_t page_size = (size_t)sysconf(_SC_PAGESIZE), size = n * page_size;
	char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (pages == MAP_FAILED)
		return false;
	/* It fails only on a kernel that has no huge pages. */
	madvise(pages, size, MADV_NOHUGEPAGE);
	for (size_t offset = 0; offset < size; offset += page_size)
		((volatile char *)pages)[offset] = 1;
	return munmap(pages, size) == 0;
}

static unsigned long voluntary_switches(void) {
	struct rusage usage = {0};
	getrusage(RUSAGE_THREAD, &usage);
	return (unsigned long)usage.ru_nvcsw;
}

/* A nap can be over before the thread has left its CPU, so the scheduler's own count decides. */
bool take_naps(unsigned long n) {
	unsigned long first = voluntary_switches();
	for (unsigned long naps = 0; voluntary_switches() - first < n; naps++)
		if (naps == 10 * n || usleep(200) < 0)
			return false;
	return true;
}

bool spin_for_ms(unsigned long n) {
	uint64_t start_ns = thread_cpu_ns();
	while (start_ns && thread_cpu_ns() - start_ns < n * NS_PER_MS)
		continue;
	return start_ns != 0;
}
