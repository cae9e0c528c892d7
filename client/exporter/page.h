/* The body of a scrape, plain and in gzip. Replies share its memory, which lives until the last of them is sent. */
#pragma once

#include <event2/http.h>

#include "client/exporter/text.h"

/* Starts zeroed. */
struct page {
	char *head;
	struct evbuffer *totals; /* these stay while the daemon is late */
	struct evbuffer *zipped; /* of both, once it has been asked for */
};

/* These take the text. */
void page_set_head(struct page *page, struct text *text);
void page_set_totals(struct page *page, struct text *text);

void page_send(struct page *page, struct evhttp_request *request);
void page_finish(struct page *page);
