/* What CalculiX takes from the header of this name. libhotloop_pardiso.so has the function. */
#ifndef HOTLOOP_MKL_SERVICE_H
#define HOTLOOP_MKL_SERVICE_H

#define MKL_DOMAIN_PARDISO 4

/* Sets how many threads the solver starts. Returns 1. */
int mkl_domain_set_num_threads(int threads, int domain);

#endif
