#pragma once

int cpustat_main(int argc, char **argv);
