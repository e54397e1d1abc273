/* Solves a saddle-point system, given by its upper triangle, and reads its inertia. */
#include <math.h>
#include <stdio.h>

#include "hotloop_pardiso.h"

int main(void) {
  const int32_t n = 3, ia[] = {1, 3, 5, 6}, ja[] = {1, 3, 2, 3, 3};
  const double a[] = {2, 1, 2, 1, 0};
  double b[] = {5, 7, 3}, x[3];

  void *pt[64];
  int32_t iparm[64], error;
  const int32_t zero = 0, one = 1, symmetric = -2, everything = 13, release = -1;
  pardisoinit(pt, &symmetric, &zero, iparm, NULL, &error);
  pardiso(pt, &one, &one, &symmetric, &everything, &n, a, ia, ja, NULL, &one, iparm, &zero, b, x, &error);
  if (error) return 1;
  printf("x = %g %g %g, with %d negative eigenvalue\n", x[0], x[1], x[2], iparm[22]);
  pardiso(pt, &one, &one, &symmetric, &release, &n, a, ia, ja, NULL, &one, iparm, &zero, b, x, &error);
  return error || iparm[22] != 1 || !(fabs(x[0] - 1) + fabs(x[1] - 2) + fabs(x[2] - 3) < 1e-14);
}
