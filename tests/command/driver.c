/* A stand-in for the NVIDIA driver that fails in the way that FAULT names. */
#include <stdlib.h>
#include <string.h>

enum { OUT_OF_MEMORY = 2, NO_DEVICE = 100, CAPABILITY_MAJOR = 75 };

static int fault(const char *name) { return strcmp(getenv("FAULT"), name) == 0; }

int cuDriverGetVersion(int *version) { return *version = fault("old driver") ? 10020 : 12040, 0; }
int cuInit(unsigned flags) { return fault("no device") ? NO_DEVICE : 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetName(char *name, int length, int device) { return strncpy(name, "stand-in", length), 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { return *bytes = 1 << 30, 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { return OUT_OF_MEMORY; }
int cuGetErrorString(int error, const char **text) { return *text = "out of memory", 0; }

int cuDeviceGetAttribute(int *value, int attribute, int device) {
  *value = attribute != CAPABILITY_MAJOR ? 0 : fault("old card") ? 6 : 9;
  return 0;
}
