/* Opens the elementwise.so that its argument names. See docs/dlopen.md. */

#include "elementwise.h"

#include "device.h"

int main(int count, char **words) {
  if (count != 2) return fputs("usage: dlopen FOLDER/elementwise.so\n", stderr), 2;
  void *library = dlopen(words[1], RTLD_NOW);
  FerrocuteEntry *entry = library ? (FerrocuteEntry *)dlsym(library, "ferrocute_call_multiply") : NULL;
  if (!entry) return fprintf(stderr, "%s\n", dlerror()), 1;

  int64_t shape[] = {1024};
  float *x = allocate(1024), *out = allocate(1024);
  if (!x || !out) return fputs("no memory\n", stderr), 1;
  for (int i = 0; i < shape[0]; ++i) x[i] = (float)i;

  FerrocuteTensor input = ferrocute_tensor(x, FERROCUTE_F32, DEVICE, 0, 1, shape, NULL);
  FerrocuteTensor output = ferrocute_tensor(out, FERROCUTE_F32, DEVICE, 0, 1, shape, NULL);
  FerrocuteCall call = {0};
  if (multiply_call_at(entry, &call, &input, &input, &output) != FERROCUTE_OK) {
    return fprintf(stderr, "%s\n", call.message), 1;
  }
  dlclose(library);

  if (!finish()) return fputs("the kernel failed\n", stderr), 1;
  for (int i = 0; i < shape[0]; ++i) {
    if (out[i] != (float)(i * i)) return fprintf(stderr, "element %d is wrong\n", i), 1;
  }
  puts("dlopen: multiply is right on the " PLACE);
}
