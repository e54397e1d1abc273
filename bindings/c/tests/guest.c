// The library as a guest: in forked children, short of memory, and beside its host's use of CUDA.
// `guest gpu` needs a card, and `guest failing-gpu` a driver that cannot compile.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "expect.h"
#include "hotloop.h"

enum { SIDE = 180, ROWS = SIDE * SIDE, CELLS = 1 << 20 };
static uint32_t offsets[ROWS + 1], columns[5 * ROWS];
static double values[5 * ROWS], b[ROWS], x[ROWS], run[CELLS];
static const hotloop_csr grid = {ROWS, offsets, columns, values};
static const hotloop_placement cpu = {HOTLOOP_BACKEND_CPU, 0}, gpu = {HOTLOOP_BACKEND_GPU, 0};

// Convection beyond a `wind` of 10 makes the direct solver match rows and delay pivots.
static void fill_grid(double wind) {
  uint32_t at = 0;
  for (int i = 0; i < ROWS; offsets[++i] = at) {
    const int present[] = {i >= SIDE, i % SIDE, 1, (i + 1) % SIDE, i + SIDE < ROWS}, steps[] = {-SIDE, -1, 0, 1, SIDE};
    for (int k = 0; k < 5; k++)
      if (present[k]) columns[at] = i + steps[k], values[at++] = k == 2 ? 4 : -1 + (k - 2) * (k % 2) * wind;
    b[i] = 1;
  }
}

#define TRY(call) status = status ? status : (call)

static hotloop_status direct(hotloop_placement placement) {
  hotloop_direct *solver;
  hotloop_status status = hotloop_direct_analyse(&grid, &(hotloop_direct_options){placement, 0, 0}, &solver);
  TRY(hotloop_direct_factor(solver, values, NULL));
  TRY(hotloop_direct_solve(solver, 1, b, x, NULL));
  hotloop_direct_destroy(solver);
  return status;
}

static hotloop_status iterative(hotloop_placement placement) {
  hotloop_iterative *solver;
  hotloop_status status = hotloop_iterative_create_csr(&grid, &(hotloop_iterative_options){placement, 0, 0}, &solver);
  memset(x, 0, sizeof x);
  TRY(hotloop_iterative_solve(solver, b, x, NULL, NULL));
  hotloop_iterative_destroy(solver);
  return status;
}

static hotloop_status stats(hotloop_placement placement) {
  hotloop_stats *ensemble;
  hotloop_status status = hotloop_stats_create(CELLS, &(hotloop_stats_options){.placement = placement}, &ensemble);
  TRY(hotloop_stats_push(ensemble, run, NULL));
  TRY(hotloop_stats_get(ensemble, HOTLOOP_STATISTIC_MEAN, 0, run));
  hotloop_stats_destroy(ensemble);
  return status;
}

static void everything(hotloop_placement placement) { OK(direct(placement)) OK(iterative(placement)) OK(stats(placement)) }

// The exit status of `body` in a child, which must neither hang nor be killed.
#define IN_CHILD(status, body)            \
  if (!fork()) {                          \
    alarm(120);                           \
    body _exit(0);                        \
  }                                       \
  EXPECT(wait(&status) > 0 && WIFEXITED(status)) status = WEXITSTATUS(status);

static void children_and_grandchildren_work(void) {
  int status;
  everything(cpu);
  IN_CHILD(status, everything(cpu); IN_CHILD(status, everything(cpu);) EXPECT(status == 0))
  EXPECT(status == 0)
}

static void limit_memory(long megabytes) {
  long pages;
  FILE *sizes = fopen("/proc/self/statm", "r");
  EXPECT(fscanf(sizes, "%ld", &pages) == 1)
  fclose(sizes);
  const rlim_t bytes = pages * sysconf(_SC_PAGESIZE) + (megabytes << 20);
  EXPECT(!setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes}))
}

// With ever more memory, until there is enough.
static void short_of_memory(hotloop_status (*work)(hotloop_placement)) {
  int status = HOTLOOP_MACHINE, tries = 0;
  for (long megabytes = 0; status == HOTLOOP_MACHINE; megabytes += megabytes < 120 ? 20 : 3, tries++) {
    IN_CHILD(status, limit_memory(megabytes); _exit(work(cpu));)
  }
  EXPECT(status == HOTLOOP_OK && tries > 3)
}

// The driver's functions, as a host program would call them.
static int (*cuda(const char *name))() {
  int (*function)();
  *(void **)&function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
  EXPECT(function)
  return function;
}

static void *current_context(void) {
  void *context;
  EXPECT(!cuda("cuCtxGetCurrent")(&context))
  return context;
}

static void a_child_is_refused_the_gpu(void) {
  int status;
  IN_CHILD(status, FAILS(direct(gpu), HOTLOOP_MACHINE, "forked") OK(iterative((hotloop_placement){0, 0})))
  EXPECT(status == 0)
}

static void beside_a_failing_gpu(void) {
  int own;
  hotloop_iterative *solver;
  cuda("cuCtxSetCurrent")(&own);
  FAILS(direct(gpu), HOTLOOP_MACHINE, "error 222")
  OK(hotloop_iterative_create_csr(&grid, NULL, &solver))
  EXPECT(!strncmp(hotloop_iterative_device(solver), "cpu", 3) && strstr(hotloop_iterative_device(solver), "error 222"))
  hotloop_iterative_destroy(solver);
  EXPECT(current_context() == &own)
  a_child_is_refused_the_gpu();
}

static void *on_the_gpu(void *unused) { return everything(gpu), unused; }

static void beside_a_gpu(void) {
  void *own, *stream, *graph;
  EXPECT(!cuda("cuInit")(0))
  everything(gpu);
  EXPECT(current_context() == NULL)
  EXPECT(!cuda("cuCtxCreate_v2")(&own, 0, 0))
  everything(gpu);
  EXPECT(current_context() == own)

  // The host captures a graph, in the strictest mode and the library's own context, while another thread works.
  pthread_t other;
  EXPECT(!cuda("cuDevicePrimaryCtxRetain")(&own, 0) && !cuda("cuCtxSetCurrent")(own))
  EXPECT(!cuda("cuStreamCreate")(&stream, 1) && !cuda("cuStreamBeginCapture_v2")(stream, 0))
  EXPECT(!pthread_create(&other, NULL, on_the_gpu, NULL) && !pthread_join(other, NULL))
  EXPECT(!cuda("cuStreamEndCapture")(stream, &graph))

  int status;
  hotloop_stats *inherited;
  OK(hotloop_stats_create(CELLS, &(hotloop_stats_options){.placement = gpu}, &inherited))
  OK(hotloop_stats_push(inherited, run, NULL))
  IN_CHILD(status, FAILS(hotloop_stats_push(inherited, run, NULL), HOTLOOP_MACHINE, "forked") hotloop_stats_destroy(inherited);)
  EXPECT(status == 0)
  OK(hotloop_stats_get(inherited, HOTLOOP_STATISTIC_COUNT, 0, run)) NEAR(run[7], 1)
  hotloop_stats_destroy(inherited);
  a_child_is_refused_the_gpu();
}

int main(int count, char **arguments) {
  fill_grid(0);
  if (count > 1) {
    strcmp(arguments[1], "gpu") ? beside_a_failing_gpu() : beside_a_gpu();
  } else {
    short_of_memory(direct), short_of_memory(iterative), short_of_memory(stats);
    fill_grid(50), short_of_memory(direct), fill_grid(0);
    children_and_grandchildren_work();
  }
  puts("the library is a good guest");
  return 0;
}
