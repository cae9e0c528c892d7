// c++ regions.cpp $(pkg-config --cflags --libs cpcd) && cpcctl stat --regions -e page-faults -- ./a.out
#include <cpcd.h>

alignas(4096) static volatile char pages[3000][4096];

static void touch(int first, int last) {
	cpcd_region_guard guard("touch");
	for (int i = first; i < last; i++)
		pages[i][0] = 1;
}

int main() {
	cpcd_region_begin("load");
	touch(0, 1000);
	cpcd_region_end("load");
	touch(1000, 3000);
}
