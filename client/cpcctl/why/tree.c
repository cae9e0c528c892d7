#include "client/cpcctl/why/tree.h"

#include <assert.h>
#include <string.h>

#include "client/cpcctl/output/text.h"

#define NAME_WIDTH 24
#define BAR_WIDTH 30
/* Shares that differ by less are not worth telling apart, however exact they are. */
#define LEAST_LEAD 0.02

void level_add(struct level *level, struct node node) {
	assert(level->n_nodes < BRANCHES_MAX);
	level->nodes[level->n_nodes++] = node;
}

const struct node *level_largest(const struct level *level) {
	const struct node *largest = NULL;
	for (const struct node *node = level->nodes; node < level->nodes + level->n_nodes; node++)
		largest = largest && largest->share >= node->share ? largest : node;
	return largest;
}

const struct node *level_rival(const struct level *level) {
	const struct node *largest = level_largest(level), *rival = NULL;
	for (const struct node *node = level->nodes; node < level->nodes + level->n_nodes; node++)
		if (node != largest && node->high + LEAST_LEAD > largest->low && (!rival || node->share > rival->share))
			rival = node;
	return rival;
}

void tree_add_figure(struct tree *tree, struct figure figure) {
	assert(tree->n_figures < FIGURES_MAX);
	if (!isnan(figure.value))
		tree->figures[tree->n_figures++] = figure;
}

double tree_figure(const struct tree *tree, const char *name) {
	for (size_t i = 0; i < tree->n_figures; i++)
		if (strcmp(tree->figures[i].name, name) == 0)
			return tree->figures[i].value;
	return NAN;
}

/* `whole` is the parent's share of the root, so that all bars have one scale. */
static void print_node(FILE *file, const struct level *level, const struct node *node, int indent, double whole) {
	char share[80];
	bool is_largest = node == level_largest(level);
	snprintf(share, sizeof(share), "%s%s%%", node->state == CPCD_STATE_EXACT ? "" : "~",
	         percentage(whole * node->share, 1).text);
	fprintf(file, "%*s%-*s%8s |", indent, "", NAME_WIDTH - indent, node->name, share);
	put_bar(file, whole * node->share, BAR_WIDTH);
	fprintf(file, "|%s\n", !is_largest ? "" : level_rival(level) ? " <- largest, but not surely" : " <- largest");
}

static void print_figure(FILE *file, const struct figure *figure) {
	char value[80];
	const char *mark = figure->is_least ? ">=" : figure->state == CPCD_STATE_EXACT ? "" : "~";
	snprintf(value, sizeof(value), "%s%s", mark, grouped(figure->value, *figure->unit ? 3 : 0).text);
	fprintf(file, "   %-*s%12s%s%s\n", NAME_WIDTH, figure->name, value, *figure->unit ? " " : "", figure->unit);
}

void tree_print(FILE *file, const struct tree *tree) {
	if (!tree->branches.n_nodes && !tree->n_figures)
		return;
	fprintf(file, " %s: %s\n", tree->name, tree->title);
	for (const struct node *node = tree->branches.nodes; node < tree->branches.nodes + tree->branches.n_nodes; node++) {
		print_node(file, &tree->branches, node, 3, 1);
		for (size_t i = 0; node == level_largest(&tree->branches) && i < tree->parts.n_nodes; i++)
			print_node(file, &tree->parts, &tree->parts.nodes[i], 5, node->share);
	}
	if (tree->branches.n_nodes && tree->n_figures)
		fputc('\n', file);
	for (size_t i = 0; i < tree->n_figures; i++)
		print_figure(file, &tree->figures[i]);
	fputc('\n', file);
}

static void print_level_json(FILE *file, const struct level *level, const char *parent) {
	for (const struct node *node = level->nodes; node < level->nodes + level->n_nodes; node++)
		fprintf(file, "{\"node\":\"%s\",\"parent\":\"%s\",\"share\":%.12g,\"state\":\"%s\",\"largest\":%s}\n",
		        node->name, parent, node->share, state_name(node->state),
		        node == level_largest(level) ? "true" : "false");
}

void tree_print_json(FILE *file, const struct tree *tree, const char *verdict, const char *next) {
	if (!tree->branches.n_nodes && !tree->n_figures && !verdict)
		return;
	fprintf(file, "{\"node\":\"%s\",\"parent\":null,\"share\":1,\"state\":\"exact\",\"figures\":{", tree->name);
	for (const struct figure *figure = tree->figures; figure < tree->figures + tree->n_figures; figure++) {
		fprintf(file, "%s\"%s\":{\"value\":%.12g,\"state\":\"%s\"", figure == tree->figures ? "" : ",", figure->name,
		        figure->value, state_name(figure->is_least ? CPCD_STATE_ESTIMATED : figure->state));
		put_json_member(file, "unit", figure->unit);
		fputc('}', file);
	}
	fputc('}', file);
	if (verdict) {
		put_json_member(file, "verdict", verdict);
		put_json_member(file, "next", next);
	}
	fputs("}\n", file);
	print_level_json(file, &tree->branches, tree->name);
	if (tree->parts.n_nodes)
		print_level_json(file, &tree->parts, level_largest(&tree->branches)->name);
}
