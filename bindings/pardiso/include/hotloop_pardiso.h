/* PARDISO's interface to hotloop's sparse direct solver. Link with -lhotloop_pardiso; docs/pardiso.md is the manual.
 *
 * `pt` has 64 elements of 8 bytes, which start as zeros, and `iparm` has 64. An array that the phase has no use for may be
 * anything; one that it needs must have its full length, and is not kept after the call. Threads may call at once, each
 * with its own `pt`. Fortran's names, with an underscore or in capitals, take the same arguments.
 */
#ifndef HOTLOOP_PARDISO_H
#define HOTLOOP_PARDISO_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A 17th argument, `dparm`, may follow. It is not used. */
void pardiso(void *pt, const int32_t *maxfct, const int32_t *mnum, const int32_t *mtype, const int32_t *phase,
             const int32_t *n, const void *a, const int32_t *ia, const int32_t *ja, int32_t *perm, const int32_t *nrhs,
             int32_t *iparm, const int32_t *msglvl, void *b, void *x, int32_t *error);

void pardiso_64(void *pt, const long long *maxfct, const long long *mnum, const long long *mtype, const long long *phase,
                const long long *n, const void *a, const long long *ia, const long long *ja, long long *perm,
                const long long *nrhs, long long *iparm, const long long *msglvl, void *b, void *x, long long *error);

/* Clears `pt` and `iparm`. These are the arguments that Ipopt passes, not the three of MKL's function. */
void pardisoinit(void *pt, const int32_t *mtype, const int32_t *solver, int32_t *iparm, double *dparm, int32_t *error);

#ifdef __cplusplus
}
#endif

#endif
