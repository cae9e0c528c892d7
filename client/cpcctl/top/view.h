/* The table of `top`: its fields, their order, and a frame that fits a screen. */
#pragma once

#include "client/cpcctl/output/results.h"

struct top_field;

struct top_view {
	struct top_field *fields; /* the id, one for each request, IPC if it can be had, and the name */
	size_t n_fields;
	size_t sort_field;
	bool reversed;
	size_t first_row; /* how far it is scrolled */
	size_t cycles, instructions;
	bool has_ipc;
};

void top_view_init(struct top_view *view, const struct column *columns, size_t n_columns);
void top_view_clear(struct top_view *view);

/* Chooses the field to sort by: id, name, cpu, ipc, or an event. */
int top_view_sort_by(struct top_view *view, const struct column *columns, const char *name);

/* Gives a line its one metric, if the view has IPC. */
void top_view_fill_ipc(const struct top_view *view, const struct column *columns, struct line *line);

/* The rest of a breakdown always comes last. */
void top_view_sort(const struct top_view *view, struct results *rows);

struct top_frame {
	const char *title;
	const char *id_title; /* such as "PID"; empty for cgroups, whose ids nobody knows */
	const char *footer;   /* or NULL */
	const struct results *rows;
	const struct line *total; /* NULL before the first sample */
	int width, height;        /* of the screen; 0 for plain text without limits */
};

void top_view_draw(struct top_view *view, const struct top_frame *frame, FILE *file);
