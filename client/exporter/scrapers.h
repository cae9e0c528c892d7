/*
 * The Prometheus servers that scrape us, and the latest page that each has had. A server is known by its connection.
 * Mistaking one for another can cost a cgroup's first interval, but never makes a counter fall.
 */
#pragma once

#include <netinet/in.h>

#include "proto/util/support.h"

#define SCRAPERS_MAX 64

/* Starts zeroed. */
struct scrapers {
	struct scraper {
		char host[INET6_ADDRSTRLEN];
		const void *connection; /* NULL once it has closed */
		uint64_t page;
		uint64_t scraped_ns; /* 0: a free place */
		uint64_t gaps_ns[2]; /* before its latest two scrapes; 0 if there was none */
	} known[SCRAPERS_MAX];
};

void scrapers_note_scrape(struct scrapers *scrapers, const void *connection, const char *host, uint64_t page,
                          uint64_t now_ns);
void scrapers_note_close(struct scrapers *scrapers, const void *connection);

/* The latest page that all have had, but for those that have stopped coming. UINT64_MAX if none is expected. */
uint64_t scrapers_seen_page(const struct scrapers *scrapers, uint64_t now_ns);
