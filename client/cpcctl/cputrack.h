#pragma once

int cputrack_main(int argc, char **argv);
