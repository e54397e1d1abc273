// The assertions of the C tests.

#define EXPECT(condition)                                                                         \
  if (!(condition)) {                                                                             \
    fprintf(stderr, "line %d: %s (last error: %s)\n", __LINE__, #condition, hotloop_last_error()); \
    exit(1);                                                                                      \
  }
#define OK(call) EXPECT((call) == HOTLOOP_OK)
#define FAILS(call, status, cause) EXPECT((call) == (status) && strstr(hotloop_last_error(), cause))
#define NEAR(found, exact) EXPECT(fabs((found) - (exact)) < 1e-7)
