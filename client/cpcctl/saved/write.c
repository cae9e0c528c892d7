#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "client/cpcctl/message.h"
#include "client/cpcctl/output/text.h"
#include "client/cpcctl/saved/saved_file.h"
#include "proto/spec.h"

/* A new file beside the one that it is to replace. */
struct draft {
	char *final_path, *path;
	FILE *file;
};

static int fail_to_save(const char *path) {
	return fail(-EIO, "cannot save to %s: %s", path, strerror(errno));
}

static mode_t mode_of_new_file(void) {
	mode_t mask = umask(0);
	umask(mask);
	return 0666 & ~mask;
}

/* Discard it even after a failure. */
static int draft_open(struct draft *draft, const char *path) {
	struct stat old;
	bool exists = stat(path, &old) == 0;
	if (exists && !S_ISREG(old.st_mode))
		return fail(-EINVAL, "cannot save to %s: it is not a regular file", path);
	if (exists ? access(path, W_OK) < 0 : errno != ENOENT || !*path)
		return fail_to_save(path);
	/* A symbolic link stays, and the file behind it is replaced. */
	if (!(draft->final_path = exists ? realpath(path, NULL) : must(strdup(path))))
		return fail_to_save(path);
	const char *slash = strrchr(draft->final_path, '/');
	char *name = NULL;
	append_text(&name, "", "%.*s.cpcctl-XXXXXX", slash ? (int)(slash + 1 - draft->final_path) : 0, draft->final_path);
	int fd = mkostemp(name, O_CLOEXEC);
	if (fd < 0) {
		int r = fail_to_save(path);
		free(name);
		return r;
	}
	draft->path = name;
	draft->file = must(fdopen(fd, "w"));
	/* Some file systems have no modes. */
	fchmod(fd, exists ? old.st_mode & 0777 : mode_of_new_file());
	return 0;
}

static bool draft_reaches_disk(const struct draft *draft) {
	return fflush(draft->file) == 0 && !ferror(draft->file) && fsync(fileno(draft->file)) == 0;
}

static void draft_discard(struct draft *draft) {
	if (draft->file)
		fclose(draft->file);
	if (draft->path)
		unlink(draft->path);
	free(draft->path);
	free(draft->final_path);
}

int saved_file_check(const char *path) {
	struct draft draft = {0};
	int r = draft_open(&draft, path);
	if (r == 0 && (fputc('\n', draft.file) == EOF || fflush(draft.file) != 0))
		r = fail_to_save(path);
	draft_discard(&draft);
	return r;
}

static void put_number(FILE *file, const char *key, long double value) {
	fprintf(file, ",\"%s\":%s", key, isfinite(value) ? plain(value).text : "null");
}

static void put_real(FILE *file, const char *key, double value) {
	if (isfinite(value))
		fprintf(file, ",\"%s\":%.17g", key, value);
	else
		put_number(file, key, NAN);
}

static void put_quantity(FILE *file, const struct quantity *quantity) {
	fputs(quantity->canonical ? "{\"event\":" : "{\"metric\":", file);
	put_json(file, quantity->name);
	put_json_member(file, "label", quantity->label);
	if (quantity->canonical) {
		put_json_member(file, "canonical", quantity->canonical);
		fprintf(file, ",\"input\":%s", quantity->is_input ? "true" : "false");
		put_real(file, "scale", quantity->scale);
	} else {
		put_json_member(file, "pmu", quantity->pmu);
	}
	put_json_member(file, "unit", quantity->unit);
	put_json_member(file, "mode", mode_name((Cpcd__Mode)quantity->mode));
	fputc('}', file);
}

static void put_reading(FILE *file, const struct quantity *quantity, const struct measurement *measurement) {
	fprintf(file, "{\"state\":\"%s\"", state_name(measurement->state));
	if (quantity->canonical) {
		put_number(file, "count", measurement->state == CPCD_STATE_WAITING ? (long double)NAN : measurement->count);
		put_number(file, "low", measurement->low);
		put_number(file, "high", measurement->high);
		put_number(file, "enabled_ns", measurement->enabled_ns);
		put_number(file, "running_ns", measurement->running_ns);
	} else {
		put_real(file, "value", (double)measurement->count);
	}
	if (measurement->cause)
		put_json_member(file, "cause", measurement->cause);
	fputc('}', file);
}

static void put_part(FILE *file, const struct saved_run *saved, const struct saved_part *part) {
	fputs("{\"region\":", file);
	if (part->region) {
		put_json(file, part->region);
		put_number(file, "calls", part->calls);
	} else {
		fputs("null", file);
	}
	put_number(file, "elapsed_ns", part->elapsed_ns);
	fputs(",\"readings\":[", file);
	for (size_t i = 0; i < saved->n_quantities; i++) {
		fputs(i ? ",\n  " : "\n  ", file);
		put_reading(file, &saved->quantities[i], &part->measurements[i]);
	}
	fputs("]}", file);
}

static void put_run(FILE *file, const struct saved_run *saved, const struct saved_counts *run) {
	fprintf(file, "{\"exit_status\":%d,\"parts\":[", run->exit_status);
	for (size_t i = 0; i < run->n_parts; i++) {
		fputs(i ? ",\n " : "\n ", file);
		put_part(file, saved, &run->parts[i]);
	}
	fputs("]}", file);
}

static void put_saved_run(FILE *file, const struct saved_run *saved) {
	const struct saved_request *request = &saved->request;
	size_t n_words = 0;
	while (request->command[n_words])
		n_words++;
	fprintf(file, "{\"format\":\"%s\",\"version\":%d", SAVED_FORMAT, SAVED_VERSION);
	put_json_member(file, "processor", saved->processor);
	put_json_member(file, "kernel", saved->kernel);
	put_json_member(file, "backend", saved->backend);
	put_json_member(file, "target", request->target);
	put_json_array(file, "command", request->command, n_words);
	put_json_member(file, "events", request->events);
	put_json_member(file, "metrics", request->metrics);
	fprintf(file, ",\"by_region\":%s,\n\"columns\":[", request->regions ? "true" : "false");
	for (size_t i = 0; i < saved->n_quantities; i++) {
		fputs(i ? ",\n  " : "\n  ", file);
		put_quantity(file, &saved->quantities[i]);
	}
	fputs("],\n\"runs\":[", file);
	for (size_t i = 0; i < saved->n_runs; i++) {
		fputs(i ? ",\n" : "\n", file);
		put_run(file, saved, &saved->runs[i]);
	}
	fputs("]}\n", file);
}

int saved_file_write(const char *path, const struct saved_run *saved) {
	if (!saved->n_runs)
		return fail(-ENODATA, "no run was finished, so %s is left as it was", path);
	struct draft draft = {0};
	int r = draft_open(&draft, path);
	if (r == 0) {
		put_saved_run(draft.file, saved);
		if (!draft_reaches_disk(&draft) || rename(draft.path, draft.final_path) < 0)
			r = fail_to_save(path);
	}
	if (r == 0) {
		free(draft.path);
		draft.path = NULL;
	}
	draft_discard(&draft);
	return r;
}
