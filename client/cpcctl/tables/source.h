/* Gets at the files of a source of tables: a directory, an archive, a package, or the distribution's kernel source. */
#pragma once

struct source {
	char *name;      /* for people */
	char *directory; /* the tables are at or below it */
	char *scratch;   /* NULL, or what was downloaded and unpacked */
};

/* With `path` NULL, the newest kernel source. Starts zeroed, and must be closed even after a failure. */
int source_open(const char *path, struct source *source);
void source_close(struct source *source);
