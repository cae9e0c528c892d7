#include "client/exporter/scrapers.h"

#include <stdio.h>
#include <string.h>

/* Prometheus's default, for a server that has come only once. */
#define ASSUMED_INTERVAL_NS (60 * NS_PER_S)
#define GRACE_NS (5 * NS_PER_S)

/* A new connection stands for the server on that host which has hung up, if there is one. */
static struct scraper *find_scraper(struct scrapers *scrapers, const void *connection, const char *host) {
	struct scraper *oldest = scrapers->known, *closed = NULL;
	for (struct scraper *scraper = scrapers->known; scraper < scrapers->known + SCRAPERS_MAX; scraper++) {
		if (scraper->connection == connection)
			return scraper;
		if (!scraper->connection && !strcmp(scraper->host, host) &&
		    (!closed || scraper->scraped_ns > closed->scraped_ns))
			closed = scraper;
		if (scraper->scraped_ns < oldest->scraped_ns)
			oldest = scraper;
	}
	if (closed)
		return closed;
	*oldest = (struct scraper){0};
	snprintf(oldest->host, sizeof(oldest->host), "%s", host);
	return oldest;
}

void scrapers_note_scrape(struct scrapers *scrapers, const void *connection, const char *host, uint64_t page,
                          uint64_t now_ns) {
	struct scraper *scraper = find_scraper(scrapers, connection, host);
	scraper->gaps_ns[1] = scraper->gaps_ns[0];
	scraper->gaps_ns[0] = scraper->scraped_ns ? now_ns - scraper->scraped_ns : 0;
	scraper->connection = connection;
	scraper->page = page;
	scraper->scraped_ns = now_ns;
}

void scrapers_note_close(struct scrapers *scrapers, const void *connection) {
	for (struct scraper *scraper = scrapers->known; scraper < scrapers->known + SCRAPERS_MAX; scraper++)
		if (scraper->connection == connection)
			scraper->connection = NULL;
}

uint64_t scrapers_seen_page(const struct scrapers *scrapers, uint64_t now_ns) {
	uint64_t page = UINT64_MAX;
	for (const struct scraper *scraper = scrapers->known; scraper < scrapers->known + SCRAPERS_MAX; scraper++) {
		uint64_t interval_ns = max_u64(scraper->gaps_ns[0], scraper->gaps_ns[1]);
		uint64_t patience_ns = 2 * (interval_ns ? interval_ns : ASSUMED_INTERVAL_NS) + GRACE_NS;
		if (scraper->scraped_ns && now_ns < scraper->scraped_ns + patience_ns)
			page = min_u64(page, scraper->page);
	}
	return page;
}
