#pragma once

/* A note on what a cause of lost counts means, given its index of proto/cause.h. To be freed. */
char *loss_note(unsigned cause);
