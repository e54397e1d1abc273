// What a C caller sees of each status, with floating-point traps on. `calls gpu` runs on the GPU.

#define _GNU_SOURCE
#include <fenv.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hotloop.h"
#include "expect.h"

static hotloop_placement placement = {HOTLOOP_BACKEND_CPU, 0};
static const uint32_t offsets[] = {0, 2, 4}, columns[] = {0, 1, 0, 1};

static void iterative_csr(void) {
  hotloop_csr a = {2, offsets, columns, (double[]){4, 1, 2, 3}};
  hotloop_iterative_options options = {placement, HOTLOOP_METHOD_PCG, HOTLOOP_PRECONDITIONER_AUTO};
  hotloop_iterative *solver;
  FAILS(hotloop_iterative_create_csr(&a, &options, &solver), HOTLOOP_NUMERICAL, "not symmetric");
  EXPECT(solver == NULL);
  FAILS(hotloop_iterative_create_csr(NULL, &options, &solver), HOTLOOP_BAD_INPUT, "matrix is NULL");
  FAILS(hotloop_iterative_create_csr(&a, &options, NULL), HOTLOOP_BAD_INPUT, "handle");
  hotloop_csr wrong = {2, offsets, (uint32_t[]){0, 2, 0, 1}, a.values};
  FAILS(hotloop_iterative_create_csr(&wrong, &options, &solver), HOTLOOP_BAD_INPUT, "row 0");
  wrong.rows = -1;
  FAILS(hotloop_iterative_create_csr(&wrong, &options, &solver), HOTLOOP_BAD_INPUT, "offsets");
  options.method = 9;
  FAILS(hotloop_iterative_create_csr(&a, &options, &solver), HOTLOOP_BAD_INPUT, "method");
  options = (hotloop_iterative_options){{HOTLOOP_BACKEND_GPU, 999}, HOTLOOP_METHOD_BICGSTAB, 0};
  FAILS(hotloop_iterative_create_csr(&a, &options, &solver), HOTLOOP_MACHINE, "");

  options.placement = placement;
  OK(hotloop_iterative_create_csr(&a, &options, &solver));
  EXPECT(!strncmp(hotloop_iterative_device(solver), placement.backend == HOTLOOP_BACKEND_GPU ? "gpu" : "cpu", 3));
  double b[] = {6, 8}, x[] = {0, 0};
  OK(hotloop_iterative_solve(solver, b, x, NULL, NULL));
  NEAR(x[0], 1) NEAR(x[1], 2)
  OK(hotloop_iterative_set_near_null_space(solver, 1, (double[]){1, 1}));
  FAILS(hotloop_iterative_set_near_null_space(solver, 0, NULL), HOTLOOP_BAD_INPUT, "0 vectors");
  OK(hotloop_iterative_set_coordinates(solver, 1, 2, (double[]){0, 1}));
  FAILS(hotloop_iterative_set_coordinates(solver, 1, 3, (double[]){0, 1, 2}), HOTLOOP_BAD_INPUT, "has 2 rows");
  FAILS(hotloop_iterative_solve(solver, b, b, NULL, NULL), HOTLOOP_BAD_INPUT, "different");
  FAILS(hotloop_iterative_solve(solver, NULL, x, NULL, NULL), HOTLOOP_BAD_INPUT, "b is NULL");
  FAILS(hotloop_iterative_solve(solver, (double[]){INFINITY, NAN}, x, NULL, NULL), HOTLOOP_BAD_INPUT, "finite");
  FAILS(hotloop_iterative_set_ldu_values(solver, NULL), HOTLOOP_BAD_INPUT, "CSR");
  OK(hotloop_iterative_set_csr_values(solver, (double[]){0, 1, 1, 0}));
  FAILS(hotloop_iterative_solve(solver, b, x, NULL, NULL), HOTLOOP_NUMERICAL, "zero on its diagonal");
  hotloop_iterative_destroy(solver);
  hotloop_iterative_destroy(NULL);
}

// Three cells in a ring, closed by a cyclic pair.
static void iterative_ldu(void) {
  hotloop_ldu_pattern ring = {3, 2, (uint32_t[]){0, 1}, (uint32_t[]){1, 2}, 2, (uint32_t[]){0, 2}, (uint32_t[]){2, 0}};
  hotloop_ldu_values values = {(double[]){-4, -5, -6}, (double[]){1, 2}, NULL, (double[]){-1, -1}};
  hotloop_iterative_options options = {placement, HOTLOOP_METHOD_PCG, HOTLOOP_PRECONDITIONER_JACOBI};
  hotloop_iterative *solver;
  OK(hotloop_iterative_create_ldu(&ring, &options, &solver));
  OK(hotloop_iterative_set_ldu_values(solver, &values));
  FAILS(hotloop_iterative_set_csr_values(solver, values.diag), HOTLOOP_BAD_INPUT, "LDU");

  double b[] = {1, -3, -13}, x[] = {0, 0, 0};
  hotloop_stopping stopping = hotloop_default_stopping();
  stopping.norm = HOTLOOP_NORM_SUM, stopping.norm_factor = 2, stopping.max_iterations = 1;
  hotloop_outcome outcome;
  FAILS(hotloop_iterative_solve(solver, b, x, &stopping, &outcome), HOTLOOP_NOT_CONVERGED, "limit");
  EXPECT(outcome.iterations == 1 && outcome.initial_residual == 8.5 && outcome.residual < 8.5);
  OK(hotloop_iterative_solve(solver, b, x, NULL, NULL));
  NEAR(x[0], 1) NEAR(x[1], 2) NEAR(x[2], 3)

  // One rank needs no messages. Either kind of handle can start again with another matrix.
  hotloop_ranks alone = {.rank = 0, .size = 1};
  hotloop_iterative *handles[] = {solver, NULL};
  OK(hotloop_iterative_create_ldu_on_ranks(&alone, &ring, &options, &handles[1]));
  FAILS(hotloop_iterative_solve(handles[1], b, x, NULL, NULL), HOTLOOP_BAD_INPUT, "no values");
  for (int k = 0; k < 2; k++) {
    OK(hotloop_iterative_set_csr_matrix(handles[k], &(hotloop_csr){2, offsets, columns, (double[]){4, 1, 1, 3}}));
    OK(hotloop_iterative_solve(handles[k], (double[]){9, 5}, x, NULL, NULL));
    NEAR(x[0], 2) NEAR(x[1], 1)
    OK(hotloop_iterative_set_ldu_pattern(handles[k], &ring));
    OK(hotloop_iterative_set_ldu_values(handles[k], &values));
    OK(hotloop_iterative_solve(handles[k], b, x, NULL, NULL));
    NEAR(x[0], 1) NEAR(x[1], 2) NEAR(x[2], 3)
    hotloop_iterative_destroy(handles[k]);
  }
  alone.balance = 9;
  FAILS(hotloop_iterative_create_ldu_on_ranks(&alone, &ring, &options, &solver), HOTLOOP_BAD_INPUT, "balance");
  alone.size = 2;
  FAILS(hotloop_iterative_create_ldu_on_ranks(&alone, &ring, &options, &solver), HOTLOOP_BAD_INPUT, "start_send");

  ring.cells = 2;
  FAILS(hotloop_iterative_create_ldu(&ring, &options, &solver), HOTLOOP_BAD_INPUT, "only 2 cells");
}

static void direct(void) {
  hotloop_csr a = {2, offsets, columns, (double[]){0, 2, 2, 1}};
  hotloop_direct_options options = {placement, HOTLOOP_KIND_AUTO, 0};
  hotloop_direct *solver;
  hotloop_factors factors;
  double sides[] = {4, 4, 2, 1}, error = 1;
  OK(hotloop_direct_analyse(&a, &options, &solver));
  FAILS(hotloop_direct_solve(solver, 2, sides, sides, NULL), HOTLOOP_BAD_INPUT, "factor it first");
  OK(hotloop_direct_factor(solver, NULL, &factors));
  EXPECT(factors.kind == HOTLOOP_KIND_LDLT && factors.positive == 1 && factors.negative == 1);
  OK(hotloop_direct_solve(solver, 2, sides, sides, &error));
  NEAR(sides[0], 1) NEAR(sides[1], 2) NEAR(sides[2], 0) NEAR(sides[3], 1) NEAR(error, 0)
  OK(hotloop_direct_factor(solver, (double[]){4, 1, 2, 3}, &factors));
  EXPECT(factors.kind == HOTLOOP_KIND_LU && factors.entries == 4);
  FAILS(hotloop_direct_factor(solver, (double[]){1, 2, 2, 4}, NULL), HOTLOOP_SINGULAR, "singular");
  FAILS(hotloop_direct_factor(solver, (double[]){1, NAN, 2, 4}, NULL), HOTLOOP_BAD_INPUT, "finite");
  hotloop_direct_destroy(solver);
}

// Two nodes on a spring, whose pattern is known before its values.
static void singular(void) {
  hotloop_csr a = {2, offsets, columns, NULL};
  hotloop_direct_options options = {placement, HOTLOOP_KIND_AUTO, 0};
  hotloop_direct *solver;
  hotloop_factors factors;
  hotloop_errors errors;
  double spring[] = {2, -2, -2, 2}, x[2];
  size_t rank;
  uint32_t free_unknown;
  OK(hotloop_direct_analyse(&a, &options, &solver));
  OK(hotloop_direct_factor(solver, (double[]){3, -2, -2, 2}, &factors));
  EXPECT(factors.kind == HOTLOOP_KIND_CHOLESKY);
  FAILS(hotloop_direct_factor(solver, spring, NULL), HOTLOOP_SINGULAR, "free to move");
  FAILS(hotloop_direct_on_singular(solver, 9), HOTLOOP_BAD_INPUT, "singular");
  OK(hotloop_direct_on_singular(solver, HOTLOOP_SINGULAR_ALLOW));
  OK(hotloop_direct_factor(solver, NULL, &factors));
  OK(hotloop_direct_rank(solver, &rank, &free_unknown));
  EXPECT(rank == 1 && factors.positive == 1 && factors.negative == 0);
  OK(hotloop_direct_solve(solver, 1, (double[]){4, -4}, x, NULL));
  EXPECT(x[0] - x[1] == 2 && x[free_unknown] == 0);
  OK(hotloop_direct_errors(solver, &errors));
  EXPECT(errors.componentwise == 0 && errors.forward < 1e-14);
  FAILS(hotloop_direct_solve(solver, 1, (double[]){4, -3}, x, NULL), HOTLOOP_NUMERICAL, "inconsistent");
  FAILS(hotloop_direct_errors(solver, &errors), HOTLOOP_BAD_INPUT, "solve first");
  OK(hotloop_direct_null_space(solver, x));
  EXPECT(x[0] == 1 && x[1] == 1);
  hotloop_direct_destroy(solver);
}

static void stats(void) {
  hotloop_stats_options options = {placement, .ddof = 1, .parameters = 1, .threshold_count = 1, .thresholds = (double[]){2}};
  hotloop_stats *ensemble;
  double found[2];
  OK(hotloop_stats_create(2, &options, &ensemble));
  OK(hotloop_stats_keep_quantiles(ensemble, 2, (double[]){25, 100}));
  OK(hotloop_stats_push(ensemble, (double[]){1, 5}, (double[]){0.2}));
  OK(hotloop_stats_get(ensemble, HOTLOOP_STATISTIC_MEAN, 0, found));
  NEAR(found[0], 1)
  OK(hotloop_stats_push(ensemble, (double[]){3, NAN}, (double[]){0.1}));
  FAILS(hotloop_stats_push(ensemble, found, (double[]){INFINITY}), HOTLOOP_BAD_INPUT, "finite");
  FAILS(hotloop_stats_keep_quantiles(ensemble, 1, (double[]){50}), HOTLOOP_BAD_INPUT, "before the first run");
  FAILS(hotloop_stats_push(ensemble, found, NULL), HOTLOOP_BAD_INPUT, "parameters is NULL");
  OK(hotloop_stats_get(ensemble, HOTLOOP_STATISTIC_VARIANCE, 0, found));
  EXPECT(found[0] == 2 && isnan(found[1]));
  OK(hotloop_stats_get(ensemble, HOTLOOP_STATISTIC_EXCEEDANCE, 0, found));
  NEAR(found[0], 0.5) NEAR(found[1], 1)
  OK(hotloop_stats_get(ensemble, HOTLOOP_STATISTIC_PEARSON, 0, found));
  NEAR(found[0], -1)
  FAILS(hotloop_stats_get(ensemble, HOTLOOP_STATISTIC_PEARSON, 1, found), HOTLOOP_BAD_INPUT, "do not ask");
  OK(hotloop_stats_push(ensemble, (double[]){2, INFINITY}, (double[]){0.3}));
  OK(hotloop_stats_get(ensemble, HOTLOOP_STATISTIC_QUANTILE, 0, found));
  EXPECT(found[0] == 1.5 && found[1] == INFINITY);
  hotloop_stats_destroy(ensemble);

  // One Saltelli group of y = 3 a: the second parameter has no effect.
  options = (hotloop_stats_options){placement, .parameters = 2, .design = HOTLOOP_DESIGN_SALTELLI};
  OK(hotloop_stats_create(1, &options, &ensemble));
  OK(hotloop_stats_push(ensemble, (double[]){3, 9, 3, 9}, (double[]){1, 2, 3, 2, 1, 4, 3, 4}));
  OK(hotloop_stats_get(ensemble, HOTLOOP_STATISTIC_SOBOL_TOTAL, 1, found));
  NEAR(found[0], 0)
  hotloop_stats_destroy(ensemble);
  EXPECT(hotloop_stats_create((size_t)1 << 50, &options, &ensemble) != HOTLOOP_OK);
}

int main(int count, char **arguments) {
  if (count > 1 && !strcmp(arguments[1], "gpu")) placement.backend = HOTLOOP_BACKEND_GPU;
  const int traps = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW;
  feenableexcept(traps);
  iterative_csr();
  iterative_ldu();
  direct();
  singular();
  stats();
  EXPECT(fegetexcept() == traps && !fetestexcept(traps));
  puts("all calls behave");
  return 0;
}
