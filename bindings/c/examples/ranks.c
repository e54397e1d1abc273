// Heat flowing through a square plate, whose lines of cells are dealt out to MPI ranks.
// Usage: mpirun -n RANKS ranks [GROUPS]

#include <math.h>
#include <stdio.h>

#include "hotloop_mpi.h"

enum { SIDE = 100 };

// All ranks get the same status, unless it is HOTLOOP_STRANDED. Ending the job is right in either case.
static void check(hotloop_status status) {
  if (status == HOTLOOP_OK) return;
  fprintf(stderr, "%s\n", hotloop_last_error());
  MPI_Abort(MPI_COMM_WORLD, status);
}

static double expected(uint32_t cell) { return sin(0.01 * cell); }

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  hotloop_ranks ranks = hotloop_mpi_ranks(MPI_COMM_WORLD);
  ranks.groups = argc > 1 ? (uint32_t)atoi(argv[1]) : 0;

  // This rank's rows, with their columns numbered as in the whole matrix.
  const uint32_t first = SIDE * (SIDE * ranks.rank / ranks.size);
  const uint32_t rows = SIDE * (SIDE * (ranks.rank + 1) / ranks.size) - first;
  static uint32_t offsets[SIDE * SIDE + 1], columns[5 * SIDE * SIDE];
  static double values[5 * SIDE * SIDE], b[SIDE * SIDE], x[SIDE * SIDE];
  uint32_t entries = 0;
  for (uint32_t row = 0; row < rows; row++) {
    const uint32_t cell = first + row, i = cell / SIDE, j = cell % SIDE;
    const uint32_t around[5] = {cell - SIDE, cell - 1, cell, cell + 1, cell + SIDE};
    const int exists[5] = {i > 0, j > 0, 1, j + 1 < SIDE, i + 1 < SIDE};
    for (int k = 0; k < 5; k++) {
      if (!exists[k]) continue;
      columns[entries] = around[k];
      values[entries] = k == 2 ? 4 : -1;
      b[row] += values[entries++] * expected(around[k]);
    }
    offsets[row + 1] = entries;
  }

  hotloop_csr a = {rows, offsets, columns, values};
  hotloop_iterative *solver;
  check(hotloop_iterative_create_csr_on_ranks(&ranks, &a, NULL, &solver));
  double worst = 0;
  for (double conductivity = 1; conductivity <= 4; conductivity *= 2) {
    hotloop_outcome outcome;
    check(hotloop_iterative_solve(solver, b, x, NULL, &outcome));
    for (uint32_t row = 0; row < rows; row++) worst = fmax(worst, fabs(conductivity * x[row] - expected(first + row)));
    if (ranks.rank == 0) printf("%u iterations on %s\n", outcome.iterations, hotloop_iterative_device(solver));

    // New values keep the multigrid hierarchy.
    for (uint32_t k = 0; k < entries; k++) values[k] *= 2;
    check(hotloop_iterative_set_csr_values(solver, values));
  }
  hotloop_iterative_destroy(solver);
  hotloop_mpi_free(&ranks);
  MPI_Finalize();
  return !(worst < 1e-5);
}
