/* What the rest of the library needs of a process handle. */
#pragma once

#include "client/libcpc/context.h"

/* Fills in the kind, the process and the thread. Gives -ESRCH if the thread is not the process's. */
int pctx_place(pctx_t *pctx, id_t lwpid, struct place *place);

/* Releases the process, unless pctx_run() is at work, but keeps the handle valid for pctx_release(). */
void pctx_let_go(pctx_t *pctx);
