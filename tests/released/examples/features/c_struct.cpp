// Passes a struct to the function that c_struct.py exports:
//   python c_struct.py out && c++ c_struct.cpp -Iout out/brighten.o -lcuda -o out/brighten

#include <cstdint>
#include <cstdio>

#include "brighten.h"

#include "../c/device.h"

struct Image {
  float *pixels;
  int32_t shape[2];
  int64_t pitch;
  float gain;
};

int main() {
  Image image{allocate(3 * 8), {3, 5}, 8, 2.0f};
  if (!image.pixels) return std::fputs("no memory\n", stderr), 1;
  for (int i = 0; i < 3 * 8; ++i) image.pixels[i] = i;

  FerrocuteCall call{};
  if (brighten_call(&call, &image) != FERROCUTE_OK) {
    return std::fprintf(stderr, "%s\n", call.message), 1;
  }

  if (!finish()) return std::fputs("the kernel failed\n", stderr), 1;
  for (int i = 0; i < 3 * 8; ++i) {
    if (image.pixels[i] != (i % 8 < 5 ? 2 * i : i)) {
      return std::fprintf(stderr, "pixel %d is wrong\n", i), 1;
    }
  }
  std::puts("right on the " PLACE);
}
