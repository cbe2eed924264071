"""Calls the bundle of `export_gemm` from PyTorch, through stock `apache-tvm-ffi`.

python examples/torch/call_gemm.py FOLDER/gemm.so
"""

import os
import sys

import torch
import tvm_ffi

device, place = ("cuda", "GPU") if torch.cuda.is_available() else ("cpu", "simulator")
if device == "cpu":
    os.environ["FERROCUTE_SIMULATE"] = "1"

gemm = tvm_ffi.load_module(sys.argv[1]).gemm

torch.manual_seed(0)
for m, n, k in [(256, 256, 128), (127, 136, 72)]:
    a = torch.randn(m, k, dtype=torch.float16, device=device)
    b = torch.randn(k, n, dtype=torch.float16, device=device)
    out = torch.full((m, n), torch.nan, dtype=torch.float16, device=device)

    gemm(a, b, out)  # on PyTorch's current stream

    torch.testing.assert_close(out.double(), a.double() @ b.double(), rtol=1e-3, atol=1e-3)
    print(f"PyTorch: {m}x{n}x{k} matches f64 on the {place}")
