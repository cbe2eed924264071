/* Memory that both the program and its kernels can use: the GPU's, or the simulator's. */

#include <stdlib.h>

#ifdef FERROCUTE_LINK_SIMULATOR

#define DEVICE FERROCUTE_CPU
#define PLACE "simulator"
static float *allocate(size_t count) { return (float *)calloc(count, sizeof(float)); }
static int finish(void) { return 1; }

#else

#include <cuda.h>

#define DEVICE FERROCUTE_CUDA
#define PLACE "GPU"

static float *allocate(size_t count) {
  CUcontext context;
  CUdeviceptr memory;
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
      cuMemAllocManaged(&memory, count * sizeof(float), CU_MEM_ATTACH_GLOBAL)) {
    return NULL;
  }
  return (float *)memory;
}

static int finish(void) { return cuCtxSynchronize() == CUDA_SUCCESS; }

#endif
