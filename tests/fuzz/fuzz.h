/* What the libFuzzer targets share. */
#pragma once

#include "pcbe/events/catalog.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Aborts, whatever NDEBUG says, so that libFuzzer keeps the input. */
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
_Noreturn void fuzz_fail(const char *condition, const char *file, int line);

/* The input as a malloc'ed string of just that size, so that a read past its end is caught. */
char *fuzz_string(const uint8_t *data, size_t size);

/* A refusal has a code and a sentence that is safe to send and to print. */
void fuzz_check_refusal(const struct refusal *refusal);

/* The PMUs of one of several processors, which last until the exit. Gives the processor's id. */
#define FUZZ_N_PROCESSORS 9
const char *fuzz_processor(size_t index, const struct pmu_list **pmus);

/* Resolves a request, and checks that no bit or PIC that the daemon must not use comes of it. */
void fuzz_resolve(const struct catalog *catalog, const Cpcd__Request *request);

/* A directory that is removed at the exit, and a way to fill it. */
const char *fuzz_directory(void);
void fuzz_write(const char *name, const void *data, size_t size);
