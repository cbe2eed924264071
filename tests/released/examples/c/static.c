/* Links libelementwise.a, which bundles/elementwise.toml gives. See docs/static-linking.md. */

#include "elementwise.h"

#include "device.h"

int main(void) {
  int64_t shape[] = {1001};
  float *x = allocate(1001), *out = allocate(1001);
  if (!x || !out) return fputs("no memory\n", stderr), 1;
  for (int i = 0; i < shape[0]; ++i) x[i] = (float)i;

  FerrocuteTensor input = ferrocute_tensor(x, FERROCUTE_F32, DEVICE, 0, 1, shape, NULL);
  FerrocuteTensor output = ferrocute_tensor(out, FERROCUTE_F32, DEVICE, 0, 1, shape, NULL);
  FerrocuteCall call = {0};
  if (add_call(&call, &input, &input, &output) != FERROCUTE_OK) {
    return fprintf(stderr, "%s\n", call.message), 1;
  }

  if (!finish()) return fputs("the kernel failed\n", stderr), 1;
  for (int i = 0; i < shape[0]; ++i) {
    if (out[i] != 2.0f * (float)i) return fprintf(stderr, "element %d is wrong\n", i), 1;
  }
  puts("static: add is right on the " PLACE);
}
