"""Ready kernels for PyTorch, JAX, NumPy and other DLPack tensors, each compiled on first use.

Each function here gives a library operator the signature that users expect. What the operator
accepts, returns and launches is in its descriptor, in the crate `ferrocute-kernels`.
"""

from ferrocute.ops._attention import attention
from ferrocute.ops._gemm import gemm
from ferrocute.ops._rows import cross_entropy, layer_norm, rms_norm, softmax

__all__ = ["attention", "cross_entropy", "gemm", "layer_norm", "rms_norm", "softmax"]
