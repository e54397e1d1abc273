// An MPI communicator as `hotloop_ranks`. This is compiled with your program, so the library links no MPI.

#ifndef HOTLOOP_MPI_H
#define HOTLOOP_MPI_H

#include <mpi.h>
#include <stdlib.h>

#include "hotloop.h"

typedef struct {
  MPI_Comm communicator;
  MPI_Request *requests;
  int count, capacity;
} hotloop_mpi;

static inline MPI_Request *hotloop_mpi_request(hotloop_mpi *mpi) {
  if (mpi->count == mpi->capacity) {
    mpi->capacity = 2 * mpi->capacity + 16;
    mpi->requests = (MPI_Request *)realloc(mpi->requests, (size_t)mpi->capacity * sizeof(MPI_Request));
    if (!mpi->requests) MPI_Abort(mpi->communicator, HOTLOOP_MACHINE);
  }
  return &mpi->requests[mpi->count++];
}

static inline int hotloop_mpi_send(void *context, uint32_t to, const void *bytes, size_t length) {
  hotloop_mpi *mpi = (hotloop_mpi *)context;
  return MPI_Isend(bytes, (int)length, MPI_BYTE, (int)to, 0, mpi->communicator, hotloop_mpi_request(mpi));
}

static inline int hotloop_mpi_receive(void *context, uint32_t from, void *room, size_t length) {
  hotloop_mpi *mpi = (hotloop_mpi *)context;
  return MPI_Irecv(room, (int)length, MPI_BYTE, (int)from, 0, mpi->communicator, hotloop_mpi_request(mpi));
}

static inline int hotloop_mpi_test(void *context, int *finished) {
  hotloop_mpi *mpi = (hotloop_mpi *)context;
  int status = MPI_Testall(mpi->count, mpi->requests, finished, MPI_STATUSES_IGNORE);
  if (*finished) mpi->count = 0;
  return status;
}

// Collective. The ranks of a duplicate of `communicator`, with the default groups and balance.
static inline hotloop_ranks hotloop_mpi_ranks(MPI_Comm communicator) {
  hotloop_mpi *mpi = (hotloop_mpi *)calloc(1, sizeof(hotloop_mpi));
  int rank, size;
  if (!mpi) MPI_Abort(communicator, HOTLOOP_MACHINE);
  MPI_Comm_dup(communicator, &mpi->communicator);
  MPI_Comm_rank(communicator, &rank);
  MPI_Comm_size(communicator, &size);
  hotloop_ranks ranks = {(uint32_t)rank, (uint32_t)size, mpi, hotloop_mpi_send, hotloop_mpi_receive, hotloop_mpi_test,
                         0, HOTLOOP_BALANCE_STATIC, NULL};
  return ranks;
}

// Collective. Call it after the last solve on these ranks, and before MPI_Finalize.
static inline void hotloop_mpi_free(hotloop_ranks *ranks) {
  hotloop_mpi *mpi = (hotloop_mpi *)ranks->context;
  MPI_Comm_free(&mpi->communicator);
  free(mpi->requests);
  free(mpi);
  ranks->context = NULL;
}

#endif
