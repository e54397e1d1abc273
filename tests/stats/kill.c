// Preloaded, this kills the process when it is about to rename a file for the FATAL_RENAME-th time.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>

int rename(const char *from, const char *to) {
  static int renames;
  if (++renames == atoi(getenv("FATAL_RENAME"))) raise(SIGKILL);
  int (*real)(const char *, const char *) = dlsym(RTLD_NEXT, "rename");
  return real(from, to);
}
