"""Calls the bundle of `export_gemm` inside `jax.jit`, through stock `jax-tvm-ffi`.

python examples/jax/call_gemm.py FOLDER/gemm.so
"""

import os
import sys

import jax
import jax_tvm_ffi
import numpy as np
import tvm_ffi

platform, place = ("gpu", "GPU") if jax.default_backend() == "gpu" else ("cpu", "simulator")
if platform == "cpu":
    os.environ["FERROCUTE_SIMULATE"] = "1"

jax_tvm_ffi.register_ffi_target("gemm", tvm_ffi.load_module(sys.argv[1]).gemm, platform=platform)


@jax.jit
def matmul(a: jax.Array, b: jax.Array) -> jax.Array:
    out = jax.ShapeDtypeStruct((a.shape[0], b.shape[1]), a.dtype)
    return jax.ffi.ffi_call("gemm", out)(a, b)  # XLA passes `out` last


random = np.random.default_rng(0)
for m, n, k in [(256, 256, 128), (127, 136, 72)]:
    a = random.standard_normal((m, k)).astype(np.float16)
    b = random.standard_normal((k, n)).astype(np.float16)

    out = matmul(a, b)

    np.testing.assert_allclose(np.float64(out), np.float64(a) @ np.float64(b), rtol=1e-3, atol=1e-3)
    print(f"JAX: {m}x{n}x{k} matches f64 on the {place}")
