/* A stand-in for the NVIDIA driver that fails in the way that FAULT names. With -DSTUB it is the toolkit's stub. */
#include <stdlib.h>
#include <string.h>

enum { OUT_OF_MEMORY = 2, STUB_LIBRARY = 34, NO_DEVICE = 100, CAPABILITY_MAJOR = 75 };

#ifdef STUB
int cuDriverGetVersion(int *version) { return STUB_LIBRARY; }
int cuInit(unsigned flags) { return STUB_LIBRARY; }
#else
static int fault(const char *name) { return strcmp(getenv("FAULT"), name) == 0; }

/* For a fault such as "start 803", the code of that step. */
static int code(const char *step) {
  return strncmp(getenv("FAULT"), step, strlen(step)) ? 0 : atoi(getenv("FAULT") + strlen(step));
}

static __thread void *current;
static int primary;

int cuDriverGetVersion(int *version) {
  *version = fault("old driver") ? 10020 : 12040;
  return fault("stub") ? STUB_LIBRARY : 0;
}
int cuInit(unsigned flags) { return fault("no device") ? NO_DEVICE : code("start"); }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetName(char *name, int length, int device) { return strncpy(name, "stand-in", length), 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { return *bytes = 1 << 30, 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) {
  *context = &primary;
  return fault("memory taken") ? OUT_OF_MEMORY : code("context");
}
int cuCtxGetCurrent(void **context) { return *context = current, 0; }
int cuCtxSetCurrent(void *context) { return current = context, 0; }
int cuThreadExchangeStreamCaptureMode(int *mode) { return 0; }
int cuStreamCreateWithPriority(void **stream, unsigned flags, int priority) { return *stream = &primary, 0; }
int cuModuleLoadDataEx(void **module, const void *image, unsigned count, void *options, void *values) {
  return code("compiler");
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
  *value = attribute != CAPABILITY_MAJOR ? 0 : fault("old card") ? 6 : 9;
  return 0;
}
#endif
