"""Calls the bundle of scale.toml through stock `apache-tvm-ffi`. See docs/loading-in-python.md.

python examples/bundle/load.py FOLDER/scale.so
"""

import os
import sys

import torch
import tvm_ffi

device, place = ("cuda", "GPU") if torch.cuda.is_available() else ("cpu", "simulator")
if device == "cpu":
    os.environ["FERROCUTE_SIMULATE"] = "1"

module = tvm_ffi.load_module(sys.argv[1])
print(module.get_function_doc("scale"))

for dtype in [torch.float32, torch.float16]:
    x = torch.arange(300, dtype=dtype, device=device)
    out = torch.empty_like(x)
    module.scale(x, 0.5, out)  # the dtype chooses the variant
    assert torch.equal(out, x / 2)
print(f"Python: scale is right on the {place}")
