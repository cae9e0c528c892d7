/*
 * Per-cgroup totals. The tree says which cgroups exist, so that an idle one reads 0. The counts come from one binding
 * with a breakdown by cgroup, or, where the daemon cannot give that, from a binding for each cgroup.
 */
#pragma once

#include "client/exporter/settings.h"
#include "client/exporter/table.h"
#include "client/exporter/totals.h"

struct cgroups {
	struct table table;
	const struct settings *settings;
	int root_fd;      /* -1 until cgroups are wanted */
	struct scan scan; /* the latest; empty before the first with these settings */
	struct lives lives;
	struct totals totals;
	bool one_by_one;
	size_t n_uncounted; /* cgroups whose own binding was refused at the latest sample */
	size_t n_busy;      /* cgroups that exist and had a row in the latest sample, or that have a binding */
	uint64_t seen_page; /* the latest that each scraper has had */
};

void cgroups_init(struct cgroups *cgroups);
void cgroups_finish(struct cgroups *cgroups);

/* Before any cgroups are wanted. It may be repeated. */
int cgroups_open_root(struct cgroups *cgroups, struct refusal *refusal);

/* Takes new settings, which must outlive their use. */
void cgroups_configure(struct cgroups *cgroups, const struct settings *settings);

/* These fail when the daemon is lost, or memory or descriptors run out. */
int cgroups_bind(struct cgroups *cgroups, struct cpcd_client *client);
int cgroups_sample(struct cgroups *cgroups, struct cpcd_client *client);

/* Ends the counting, and writes the totals of the cgroups that have ended. */
void cgroups_unbind(struct cgroups *cgroups);

bool cgroups_can_grow(const struct cgroups *cgroups, struct cpcd_client *client);

/* Settles what the page of this number shows. */
void cgroups_prepare_page(struct cgroups *cgroups, uint64_t page);
