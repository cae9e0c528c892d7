/* The benchmark's inner loops. Each command prints JSON: lists of nanoseconds, by name. A failure ends the program. */
#pragma once

#include <err.h>

#include "proto/util/support.h"

void race_direct(char **arguments);
void race_replies(char **arguments);
void race_lifetimes(char **arguments);
void race_samples(char **arguments);
void race_binds(char **arguments);
void time_paced_samples(char **arguments);
void time_bystander(char **arguments);
void time_pic_reads(char **arguments);

void time_switches(char **arguments);
void time_device_reads(char **arguments);
void keep_tenants(char **arguments);

/* Gives `result` unless it is negative. */
long must(long result, const char *what);
int number(const char *text);
void pin_to(int cpu);

/* Like fork(), but the child dies with its parent, and starts in the cgroup of this directory unless that is NULL. */
pid_t start_child(const char *cgroup);
void end_child(pid_t pid);
