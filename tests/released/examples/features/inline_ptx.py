"""Inline PTX: one result, several results, and a vector in a register."""

import torch
from harness import run

import ferrocute as cutlass
import ferrocute.cute as cute
from ferrocute import Float32, Int32, Uint32
from ferrocute._mlir.dialects import llvm, vector
from ferrocute.cutlass_dsl import T, dsl_user_op


@dsl_user_op
def to_bf16_pair(low: Float32, high: Float32, *, loc=None, ip=None):
    operands = [high.ir_value(), low.ir_value()]
    pair = llvm.inline_asm(T.i32(), operands, "cvt.rn.bf16x2.f32 $0, $1, $2;", "=r,f,f")
    return llvm.bitcast(T.vector(2, T.bf16()), pair)


@dsl_user_op
def divide(x: Uint32, y: Uint32, *, loc=None, ip=None):
    both = llvm.inline_asm(
        llvm.StructType.get_literal([T.i32(), T.i32()]),
        [x.ir_value(), y.ir_value()],
        "div.u32 $0, $2, $3; rem.u32 $1, $2, $3;",
        "=&r,=&r,r,r",
    )
    return [Int32(llvm.extractvalue(T.i32(), both, [index])) for index in range(2)]


@cute.kernel
def kernel(x: cute.Tensor, rounded: cute.Tensor, digits: cute.Tensor):
    thread = cute.arch.thread_idx()[0]
    pair = to_bf16_pair(x[thread, 0], x[thread, 1])
    for half in cutlass.range_constexpr(2):
        rounded[thread, half] = vector.extract(pair, [], [half])
    digits[thread, 0], digits[thread, 1] = divide(Uint32(thread), Uint32(10))
    # The shorter form takes each register's kind from its value's type.
    digits[thread, 2] = cute.arch.inline_ptx(
        "popc.b32 {$w0}, {$r0};", write_only_types=[Int32], read_only_args=[thread]
    )


@cute.jit
def launch(x: cute.Tensor, rounded: cute.Tensor, digits: cute.Tensor):
    kernel(x, rounded, digits).launch(grid=1, block=x.shape[0])


def main(device: str) -> None:
    x = torch.randn(64, 2, device=device)
    rounded = torch.empty_like(x, dtype=torch.bfloat16)
    digits = torch.empty(64, 3, dtype=torch.int32, device=device)
    launch(x, rounded, digits)
    assert torch.equal(rounded, x.bfloat16())
    assert digits.tolist() == [[*divmod(it, 10), it.bit_count()] for it in range(64)]


if __name__ == "__main__":
    run(main)
