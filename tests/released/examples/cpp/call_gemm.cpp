// Links the bundle of `export_gemm`, and calls it through TVM-FFI's C++ API. run.sh builds it.

#include <dlfcn.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/function.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

extern "C" int __tvm_ffi_gemm(void*, const TVMFFIAny*, int32_t, TVMFFIAny*);

// The driver is opened at run time, so that this builds and runs with no CUDA toolkit.
void* const driver = dlopen("libcuda.so.1", RTLD_NOW);

template <typename... Arguments>
bool try_cuda(const char* name, Arguments... arguments) {
  void* function = driver ? dlsym(driver, name) : nullptr;
  return function && reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
}

template <typename... Arguments>
void cuda(const char* name, Arguments... arguments) {
  if (!try_cuda(name, arguments...)) throw std::runtime_error(std::string(name) + " failed");
}

bool open_gpu() {
  int device = 0;
  void* context = nullptr;
  if (!try_cuda("cuInit", 0u) || !try_cuda("cuDeviceGet", &device, 0)) return false;
  cuda("cuDevicePrimaryCtxRetain", &context, device);
  cuda("cuCtxSetCurrent", context);
  return true;
}

const bool has_gpu = open_gpu();

// A row-major matrix of random numbers, with a copy on the GPU if there is one.
struct Matrix {
  std::vector<_Float16> values;
  int64_t shape[2], strides[2];
  DLTensor tensor;

  Matrix(int64_t rows, int64_t columns)
      : values(rows * columns), shape{rows, columns}, strides{columns, 1} {
    static std::mt19937 random;
    for (auto& value : values) value = _Float16(std::normal_distribution<float>()(random));
    tensor = {values.data(), {has_gpu ? kDLCUDA : kDLCPU, 0}, 2, {kDLFloat, 16, 1}, shape, strides, 0};
    if (!has_gpu) return;
    cuda("cuMemAlloc_v2", &tensor.data, 2 * values.size());
    cuda("cuMemcpyHtoD_v2", tensor.data, values.data(), 2 * values.size());
  }
  Matrix(const Matrix&) = delete;
  ~Matrix() {
    if (has_gpu) try_cuda("cuMemFree_v2", tensor.data);
  }

  void download() {
    if (has_gpu) cuda("cuMemcpyDtoH_v2", values.data(), tensor.data, 2 * values.size());
  }
  double at(int row, int column) const { return values[row * shape[1] + column]; }
};

void check(int m, int n, int k) {
  Matrix a(m, k), b(k, n), out(m, n);

  tvm::ffi::Function::InvokeExternC(nullptr, __tvm_ffi_gemm, &a.tensor, &b.tensor, &out.tensor);

  out.download();
  for (int row = 0; row < m; ++row) {
    for (int column = 0; column < n; ++column) {
      double expected = 0;
      for (int i = 0; i < k; ++i) expected += a.at(row, i) * b.at(i, column);
      if (!(std::abs(out.at(row, column) - expected) <= 1e-3 * (1 + std::abs(expected)))) {
        throw std::runtime_error("row " + std::to_string(row) + " is wrong");
      }
    }
  }
  std::printf("C++: %dx%dx%d matches f64 on the %s\n", m, n, k, has_gpu ? "GPU" : "simulator");
}

int main() try {
  if (!has_gpu) setenv("FERROCUTE_SIMULATE", "1", 1);
  check(256, 256, 128);
  check(127, 136, 72);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
