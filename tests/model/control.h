/* The test's side of the model: a command is a line of a word and numbers, and its answer is a line of JSON. */
#pragma once

/* Answers on standard output. A bad command is answered with {"error": ...}. */
void control_execute(char *line);
