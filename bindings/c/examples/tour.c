// Heat along a rod, by each of hotloop's three interfaces. From the root of the source:
//
//   cargo build --release -p hotloop-c
//   cc -Ibindings/c/include bindings/c/examples/tour.c -Ltarget/release -lhotloop_c -lm -o tour
//   LD_LIBRARY_PATH=target/release ./tour

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "hotloop.h"

enum { CELLS = 999, MIDDLE = CELLS / 2 };

static uint32_t offsets[CELLS + 1], columns[3 * CELLS];
static double values[3 * CELLS], heat[CELLS], temperature[CELLS];

static void check(hotloop_status status) {
  if (status != HOTLOOP_OK) {
    fprintf(stderr, "error: %s\n", hotloop_last_error());
    exit(1);
  }
}

static void expect(const char *what, double found, double exact) {
  printf("%-32s %.6f\n", what, found);
  if (!(fabs(found - exact) <= 1e-6 * exact)) exit(1);
}

// Both ends are held at 0, and the heat makes the middle 1 / conductivity.
static hotloop_csr rod(double conductivity) {
  uint32_t entries = 0;
  for (int i = 0; i < CELLS; i++) {
    for (int j = i - 1; j <= i + 1; j++) {
      if (j < 0 || j == CELLS) continue;
      columns[entries] = j;
      values[entries++] = conductivity * (i == j ? 2 : -1);
    }
    offsets[i + 1] = entries;
    heat[i] = 8.0 / ((CELLS + 1) * (CELLS + 1));
  }
  return (hotloop_csr){CELLS, offsets, columns, values};
}

int main(void) {
  hotloop_csr matrix = rod(1);

  // Iterative: the pattern once, then values many times. Each result goes into an ensemble.
  hotloop_iterative *iterative;
  hotloop_stats *ensemble;
  check(hotloop_iterative_create_csr(&matrix, NULL, &iterative));
  check(hotloop_stats_create(CELLS, NULL, &ensemble));
  printf("hotloop %s on %s\n", hotloop_version(), hotloop_iterative_device(iterative));
  for (double conductivity = 1; conductivity <= 4; conductivity *= 2) {
    hotloop_outcome outcome;
    check(hotloop_iterative_set_csr_values(iterative, rod(conductivity).values));
    check(hotloop_iterative_solve(iterative, heat, temperature, NULL, &outcome));
    printf("%2u iterations, ", outcome.iterations);
    expect("middle", temperature[MIDDLE], 1 / conductivity);
    check(hotloop_stats_push(ensemble, temperature, NULL));
  }
  check(hotloop_stats_get(ensemble, HOTLOOP_STATISTIC_MEAN, 0, temperature));
  expect("mean of the middles", temperature[MIDDLE], 1.75 / 3);

  // Direct: analyse once, then factor and solve many times.
  hotloop_direct *direct;
  hotloop_factors factors;
  check(hotloop_direct_analyse(&matrix, NULL, &direct));
  check(hotloop_direct_factor(direct, rod(5).values, &factors));
  check(hotloop_direct_solve(direct, 1, heat, temperature, NULL));
  expect("middle, by Cholesky", temperature[MIDDLE], 0.2);
  expect("positive eigenvalues", factors.positive, CELLS);

  hotloop_iterative_destroy(iterative);
  hotloop_stats_destroy(ensemble);
  hotloop_direct_destroy(direct);
  return 0;
}
