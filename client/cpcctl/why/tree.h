/* The answer of `why`: trees of shares, with figures beside them. */
#pragma once

#include <stdio.h>

#include "client/cpcctl/output/measurement.h"

#define BRANCHES_MAX 5
#define FIGURES_MAX 12

struct node {
	const char *name;
	double share;     /* of its parent */
	double low, high; /* between which the share probably lies */
	enum cpcd_state state;
};

/* The nodes below one parent. Their shares sum to 1, unless there are none. */
struct level {
	struct node nodes[BRANCHES_MAX];
	size_t n_nodes;
};

struct figure {
	const char *name, *unit;
	double value;
	enum cpcd_state state;
	bool is_least; /* the truth may be higher */
};

/* Starts zeroed but for its name. */
struct tree {
	const char *name;
	char title[160];
	struct level branches;
	struct level parts; /* of the largest branch */
	struct figure figures[FIGURES_MAX];
	size_t n_figures;
};

void level_add(struct level *level, struct node node);

/* NULL if there are no nodes. */
const struct node *level_largest(const struct level *level);

/* The next node that may in truth be larger than the largest; NULL if there is none. */
const struct node *level_rival(const struct level *level);

/* Leaves out one with no value. */
void tree_add_figure(struct tree *tree, struct figure figure);

/* NAN if there is no such figure. */
double tree_figure(const struct tree *tree, const char *name);

void tree_print(FILE *file, const struct tree *tree);

/* The root's line gets the verdict and the next command, unless they are NULL. */
void tree_print_json(FILE *file, const struct tree *tree, const char *verdict, const char *next);
