/* Each takes its own name as argv[0], and gives the exit status. main() checks what it wrote to standard output. */
#pragma once

int stat_main(int argc, char **argv);
int why_main(int argc, char **argv);
int compare_main(int argc, char **argv);
int exec_main(int argc, char **argv);
int tables_main(int argc, char **argv);
int list_main(int argc, char **argv);
int info_main(int argc, char **argv);
int status_main(int argc, char **argv);
int top_main(int argc, char **argv);
int encode_main(int argc, char **argv);
int cputrack_main(int argc, char **argv);
int cpustat_main(int argc, char **argv);
