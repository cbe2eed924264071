// A CUDA driver, and a simulator, that only print what they are asked to do.
// CAPABILITY is the device's, as in 86. REFUSE names an image that fails to load. With OWN,
// the caller has a context of its own on the device. With ALONE, there is no other device.

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct Config {
  unsigned grid[3], block[3], shared;
  void* stream;
};

struct Region {
  uint64_t start, bytes;
  const char* name;
  uint64_t flags;
};

template <class T>
static int give(T* out, T value) {
  *out = value;
  return 0;
}

static int say(const char* text) {
  printf("%s, ", text);
  return 0;
}

static int pushed;

extern "C" {

int cuInit(unsigned) { return 0; }
int cuDeviceGetCount(int* count) { return give(count, getenv("ALONE") ? 1 : 2); }
int cuDeviceGet(int* device, int ordinal) { return give(device, ordinal); }
int cuDevicePrimaryCtxRetain(intptr_t* context, int) { return give<intptr_t>(context, 1); }
int cuCtxPushCurrent_v2(void*) { return ++pushed, say("push"); }
int cuCtxPopCurrent_v2(void**) { return --pushed, say("pop"); }
int cuLibraryUnload(void*) { return say("unload"); }
int cuLibraryGetKernel(const char** kernel, void*, const char* name) { return give(kernel, name); }
int cuKernelSetAttribute(int, int, void*, int) { return say("set"); }
int cuGetErrorName(int, const char** text) { return give(text, "REFUSED"); }
int cuGetErrorString(int, const char** text) { return give(text, "refused"); }

int cuCtxGetCurrent(intptr_t* context) { return give<intptr_t>(context, getenv("OWN") != nullptr); }

int cuCtxGetDevice(int* device) {
  if (getenv("ALONE") || !getenv("OWN")) say("ask");
  return getenv("OWN") ? give(device, 0) : 201;
}

int cuDeviceGetAttribute(int* value, int attribute, int) {
  int capability = atoi(getenv("CAPABILITY"));
  return give(value, attribute == 75 ? capability / 10 : attribute == 76 ? capability % 10 : 0);
}

int cuLibraryLoadData(void**, const char* image) {
  printf("load %s, ", image);
  const char* refused = getenv("REFUSE");
  return refused && !strcmp(refused, image) ? 200 : 0;
}

int cuTensorMapEncodeTiled() { return 801; }
int cuTensorMapEncodeIm2col() { return 801; }
int cuKernelGetFunction() { return 801; }
int cuOccupancyMaxActiveBlocksPerMultiprocessor() { return 801; }

int cuLaunchKernelEx(const Config* config, const char* kernel, int** parameters, void*) {
  if (!pushed && !getenv("OWN")) return say("no context"), 201;
  printf("launch %s %u x %u of %d on stream %p, ", kernel, config->grid[0], config->block[0],
         *parameters[0], config->stream);
  return 0;
}

int ferrocuteSimEnabled() { return 1; }
const char* ferrocuteSimLastError() { return nullptr; }

void ferrocuteSimSetMemory(const Region* regions, size_t count) {
  printf("memory");
  for (size_t i = 0; i < count; ++i) printf(" %s", regions[i].name);
  printf(", ");
}

void* ferrocute_sim_lookup(const char* name) {
  return dlsym(dlopen(getenv("FERROCUTE_SIMULATOR"), RTLD_NOW), name);
}
}
