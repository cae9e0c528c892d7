/* Has the dynamic linker load the library of client/preload/ into the programs that are started from now on. */
#pragma once

/* Finds the library that was built or installed with this program, and adds it to the environment. */
int preloading_set_up(void);
