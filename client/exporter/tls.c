#include "client/exporter/tls.h"

#include <event2/bufferevent_ssl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>
#include <sys/stat.h>

#include "client/exporter/log.h"

/* A renewal writes over a file, or points a link at another. Zeroed for one that is absent. */
struct version {
	uint64_t device, inode, size, changed_ns;
};

struct tls {
	char *const *files;
	struct version versions[N_TLS_FILES]; /* when they were last tried */
	SSL_CTX *context;
};

static bool files_have_changed(struct tls *tls) {
	struct version now[N_TLS_FILES] = {0};
	struct stat file;
	for (size_t i = 0; i < N_TLS_FILES; i++)
		if (tls->files[i] && stat(tls->files[i], &file) == 0)
			now[i] = (struct version){file.st_dev, file.st_ino, (uint64_t)file.st_size, ns_of(file.st_ctim)};
	bool has_changed = memcmp(now, tls->versions, sizeof(now)) != 0;
	memcpy(tls->versions, now, sizeof(now));
	return has_changed;
}

static int refuse_file(const char *key, const char *path, const char *remedy, struct refusal *refusal) {
	const char *reason = access(path, R_OK) < 0 ? strerror(errno) : ERR_reason_error_string(ERR_peek_error());
	return refuse(refusal, BAD_SPEC, "cannot use %.250s as %s: %s; give a PEM file that this user can read, with %s",
	              path, key, reason ? reason : "it has none", remedy);
}

static int load(SSL_CTX *context, char *const *files, struct refusal *refusal) {
	/* Or OpenSSL would ask the terminal for a key's passphrase. */
	SSL_CTX_set_default_passwd_cb_userdata(context, "");
	if (SSL_CTX_use_certificate_chain_file(context, files[TLS_CERT]) != 1)
		return refuse_file("tls-cert", files[TLS_CERT], "the certificate and then its chain", refusal);
	if (SSL_CTX_use_PrivateKey_file(context, files[TLS_KEY], SSL_FILETYPE_PEM) != 1 ||
	    SSL_CTX_check_private_key(context) != 1)
		return refuse_file("tls-key", files[TLS_KEY], "the key of tls-cert and no passphrase", refusal);
	const char *ca = files[TLS_CLIENT_CA];
	if (ca && SSL_CTX_load_verify_locations(context, ca, NULL) != 1)
		return refuse_file("tls-client-ca", ca, "the certificates of one or more CAs", refusal);
	if (ca) {
		SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
		/* What the file holds is trusted, even if it is an intermediate CA. */
		X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
	}
	/* A resumed session would skip the check of its certificate. */
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_num_tickets(context, 0);
	SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
	SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
	return 0;
}

static int renew(struct tls *tls, struct refusal *refusal) {
	ERR_clear_error();
	SSL_CTX *context = SSL_CTX_new(TLS_server_method());
	int r = context ? load(context, tls->files, refusal) : refuse_no_memory(refusal);
	ERR_clear_error();
	SSL_CTX_free(r < 0 ? context : tls->context);
	if (r == 0)
		tls->context = context;
	return r;
}

int tls_new(const struct settings *settings, struct tls **out, struct refusal *refusal) {
	*out = NULL;
	if (!settings->tls_files[TLS_CERT])
		return 0;
	struct tls *tls = calloc(1, sizeof(*tls));
	if (!tls)
		return refuse_no_memory(refusal);
	tls->files = settings->tls_files;
	files_have_changed(tls);
	int r = renew(tls, refusal);
	if (r < 0)
		free(tls);
	else
		*out = tls;
	return r;
}

void tls_free(struct tls *tls) {
	if (tls)
		SSL_CTX_free(tls->context);
	free(tls);
}

void tls_refresh(struct tls *tls) {
	struct refusal refusal;
	if (!files_have_changed(tls))
		return;
	if (renew(tls, &refusal) == 0) {
		log_line(LOG_INFO, "using the new TLS files");
		return;
	}
	log_line(LOG_WARNING, "keeping the previous TLS files: %s", refusal.text);
}

struct bufferevent *tls_accept(struct tls *tls, struct event_base *base) {
	tls_refresh(tls);
	SSL *ssl = SSL_new(tls->context);
	struct bufferevent *connection =
		ssl ? bufferevent_openssl_socket_new(base, -1, ssl, BUFFEREVENT_SSL_ACCEPTING, BEV_OPT_CLOSE_ON_FREE) : NULL;
	if (connection)
		bufferevent_openssl_set_allow_dirty_shutdown(connection, true);
	return connection;
}

bool tls_protects(struct bufferevent *connection) {
	return bufferevent_openssl_get_ssl(connection);
}

uint64_t tls_expiry_s(const struct tls *tls) {
	struct tm time;
	return ASN1_TIME_to_tm(X509_get0_notAfter(SSL_CTX_get0_certificate(tls->context)), &time) ? (uint64_t)timegm(&time)
	                                                                                          : 0;
}
