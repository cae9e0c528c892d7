#include "client/exporter/page.h"

#include <event2/buffer.h>

#define ZLIB_CONST
#include <zlib.h>

/* A series repeats the line before it, so a small window finds nearly as much, and is quicker to set up. */
#define WINDOW_BITS 13
#define MEMORY_LEVEL 5
#define AS_GZIP 16
#define ZIPPED_CHUNK_SIZE 16384

static void drop(struct evbuffer **buffer) {
	if (*buffer)
		evbuffer_free(*buffer);
	*buffer = NULL;
}

static void free_bytes(const void *bytes UNUSED, size_t length UNUSED, void *context) {
	free(context);
}

/* NULL if the text is incomplete. */
static struct evbuffer *buffer_of(struct text *text) {
	size_t length = text->length;
	char *bytes = text_take(text);
	struct evbuffer *buffer = bytes ? evbuffer_new() : NULL;
	if (buffer && evbuffer_add_reference(buffer, bytes, length, free_bytes, bytes) == 0)
		return buffer;
	free(bytes);
	drop(&buffer);
	return NULL;
}

void page_set_head(struct page *page, struct text *text) {
	drop(&page->zipped);
	free(page->head);
	page->head = text_take(text);
}

void page_set_totals(struct page *page, struct text *text) {
	drop(&page->zipped);
	drop(&page->totals);
	page->totals = buffer_of(text);
}

void page_finish(struct page *page) {
	drop(&page->zipped);
	drop(&page->totals);
	free(page->head);
}

static void deflate_into(struct text *zipped, z_stream *stream, const void *bytes, size_t length, int flush) {
	stream->next_in = bytes;
	stream->avail_in = (uInt)length;
	do {
		char chunk[ZIPPED_CHUNK_SIZE];
		stream->next_out = (Bytef *)chunk;
		stream->avail_out = sizeof(chunk);
		deflate(stream, flush);
		text_add_bytes(zipped, chunk, sizeof(chunk) - stream->avail_out);
	} while (!stream->avail_out);
}

static struct evbuffer *zip(const struct page *page) {
	struct text zipped = {0};
	z_stream stream = {0};
	if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, WINDOW_BITS + AS_GZIP, MEMORY_LEVEL, Z_DEFAULT_STRATEGY) !=
	    Z_OK)
		return NULL;
	deflate_into(&zipped, &stream, page->head, strlen(page->head), Z_NO_FLUSH);
	deflate_into(&zipped, &stream, evbuffer_pullup(page->totals, -1), evbuffer_get_length(page->totals), Z_FINISH);
	deflateEnd(&stream);
	return buffer_of(&zipped);
}

static bool takes_gzip(const char *encodings) {
	const char *gzip = encodings ? strcasestr(encodings, "gzip") : NULL;
	const char *weight = gzip ? strcasestr(gzip, "q=") : NULL;
	return gzip && (!weight || weight > strchrnul(gzip, ',') || strtod(weight + strlen("q="), NULL) > 0);
}

void page_send(struct page *page, struct evhttp_request *request) {
	struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
	struct evbuffer *body = evhttp_request_get_output_buffer(request);
	bool is_whole = page->head && page->totals;
	bool wants_gzip = takes_gzip(evhttp_find_header(evhttp_request_get_input_headers(request), "Accept-Encoding"));
	if (is_whole && wants_gzip && !page->zipped)
		page->zipped = zip(page);
	bool is_zipped = wants_gzip && page->zipped;
	if (is_whole && evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
		is_whole = (is_zipped || evbuffer_add(body, page->head, strlen(page->head)) == 0) &&
		           evbuffer_add_buffer_reference(body, is_zipped ? page->zipped : page->totals) == 0;
	if (!is_whole) {
		evbuffer_drain(body, SIZE_MAX);
		evhttp_send_error(request, HTTP_SERVUNAVAIL, "Out of memory");
		return;
	}
	evhttp_add_header(headers, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
	evhttp_add_header(headers, "Vary", "Accept-Encoding");
	if (is_zipped)
		evhttp_add_header(headers, "Content-Encoding", "gzip");
	evhttp_send_reply(request, HTTP_OK, "OK", NULL);
}
