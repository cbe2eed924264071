/* A driver with one sm_90 GPU that runs nothing. With TRACE set, it prints what it is asked. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static int is_traced;

int cuInit(unsigned flags) { return is_traced = getenv("TRACE") != NULL, 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, 0; }
int cuDevicePrimaryCtxRetain(void) { return 999; }
int cuCtxGetCurrent(void **context) { return *context = (void *)1, 0; }
int cuCtxGetDevice(int *device) { return *device = 0, 0; }
int cuCtxPushCurrent_v2(void) { return 999; }
int cuCtxPopCurrent_v2(void) { return 999; }
int cuLibraryLoadData(void) { return 0; }
int cuLibraryUnload(void) { return 0; }
int cuLibraryGetKernel(const char **kernel, void *from, const char *name) { return *kernel = name, 0; }
int cuKernelSetAttribute(void) { return 0; }
int cuTensorMapEncodeIm2col(void) { return 999; }
int cuKernelGetFunction(void) { return 999; }
int cuOccupancyMaxActiveBlocksPerMultiprocessor(void) { return 999; }
int cuGetErrorName(void) { return 1; }
int cuGetErrorString(void) { return 1; }

int cuDeviceGetAttribute(int *value, int attribute, int device) {
  return *value = attribute == 75 ? 9 : attribute == 76 ? 0 : attribute == 16 ? 132 : 232448, 0;
}

int cuTensorMapEncodeTiled(void *map, int dtype, unsigned rank, void *address,
                           const uint64_t *extents, const uint64_t *strides, const unsigned *box,
                           const unsigned *steps, int interleave, int swizzle, int promotion,
                           int fill) {
  if (is_traced) {
    printf("map %d %u %p %lu %lu %u %u %d %d %d %d\n", dtype, rank, address, extents[0], strides[0],
           box[0], steps[0], interleave, swizzle, promotion, fill);
  }
  return 0;
}

int cuLaunchKernelEx(const unsigned *config, const char *kernel) {
  if (is_traced) printf("launch %s %u x %u\n", kernel, config[0], config[3]);
  return 0;
}
