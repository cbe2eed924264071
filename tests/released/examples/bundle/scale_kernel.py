"""A kernel that scale.toml puts in a bundle."""

import ferrocute as cutlass
import ferrocute.cute as cute


@cute.kernel
def scale_elements(x: cute.Tensor, factor: cutlass.Float32, out: cute.Tensor):
    index = cute.arch.block_idx()[0] * cute.arch.block_dim()[0] + cute.arch.thread_idx()[0]
    if index < cute.size(out):
        out[index] = (x[index] * factor).to(out.element_type)


@cute.jit
def scale(x: cute.Tensor, factor: cutlass.Float32, out: cute.Tensor, threads: cutlass.Constexpr):
    blocks = cute.ceil_div(cute.size(out), threads)
    scale_elements(x, factor, out).launch(grid=(blocks, 1, 1), block=(threads, 1, 1))
