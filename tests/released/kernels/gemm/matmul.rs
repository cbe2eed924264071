//! A matrix product that chooses its kernel: by the target and the promises while tracing, and by
//! the sizes at each call.

use ferrocute::prelude::*;
use ferrocute::target;

use super::{HopperGemm, TensorOpGemm, problem};
use crate::staging::Access;

/// About how many blocks give each multiprocessor of a large GPU one.
const BUSY_BLOCKS: i64 = 128;

/// `out = a @ b` in `f16` or `bf16`, as PyTorch's `matmul` on `(M,K)` and `(K,N)`, or on `(L,M,K)`
/// and `(L,K,N)`. One of the factors may lack the batch mode.
///
/// On `sm_90a` it uses [`HopperGemm`] if the pointers, the strides and the contiguous extent of
/// `out` are promised to be multiples of 16 bytes; then no stride may be negative, and the factors
/// may be 8-bit floats with K contiguous. Otherwise it uses [`TensorOpGemm`].
#[host]
pub fn matmul(a: Tensor, b: Tensor, out: Tensor, stream: Stream) {
    matmul_with(a, b, out, stream, |sums, _| sums);
}

/// The same, where `epilogue` changes some of a thread's `f32` sums before they are converted and
/// stored. It also gets their `(m, n, l)` as an identity tensor; those may lie past the edges.
#[host]
pub fn matmul_with(
    a: Tensor,
    b: Tensor,
    out: Tensor,
    stream: Stream,
    epilogue: impl Fn(Vector, Tensor) -> Vector,
) {
    let batches = if out.rank() == 3 { out.extent(0) } else { Int::from(1) };
    let batch_last = |tensor: Tensor, modes: [usize; 2]| match tensor.rank() {
        2 => tensor.select(&modes).transform(|matrix| matrix.append(&layout(batches, 0))),
        3 => tensor.select(&[modes[0] + 1, modes[1] + 1, 0]),
        _ => {
            refuse!(Layout, "a matrix or a batch of matrices has two or three modes, not {tensor}")
        }
    };
    let matrices = [batch_last(a, [0, 1]), batch_last(b, [1, 0]), batch_last(out, [0, 1])];
    let suits_tma =
        matrices.into_iter().all(Access::suits_tma) && Access::of(matrices[2]).is_widest();
    match target() == Arch::Sm90a && suits_tma {
        true => with_wgmma(matrices, stream, epilogue),
        false => with_mma_sync(matrices, stream, epilogue),
    }
}

#[device]
fn with_wgmma(
    matrices @ [a, b, c]: [Tensor; 3],
    stream: Stream,
    epilogue: impl Fn(Vector, Tensor) -> Vector,
) {
    let types = matrices.map(Tensor::dtype);
    let sizes = problem(matrices, types);
    // The first wins a tie: sharing loads helps where rows straddle the lines of the cache.
    let choices = [
        HopperGemm::new(types, [128, 256], [2, 1]),
        HopperGemm::new(types, [128, 256], [1, 1]),
        HopperGemm::new(types, [128, 128], [2, 1]),
        HopperGemm::new(types, [64, 128], [2, 1]),
        HopperGemm::new(types, [64, 64], [1, 1]).with_splits(2),
        HopperGemm::new(types, [64, 64], [1, 1]).with_splits(4),
    ];
    let costs = choices.map(|gemm| gemm.cost(sizes));
    let least = costs.into_iter().reduce(Scalar::min).expect("there are choices");
    let mut is_open = Pred::from(true);
    for (gemm, cost) in choices.into_iter().zip(costs) {
        if is_open & (cost == least) {
            gemm.launch_with(a, b, c, stream, &epilogue);
            is_open = false.into();
        }
    }
}

#[device]
fn with_mma_sync(
    [a, b, c]: [Tensor; 3],
    stream: Stream,
    epilogue: impl Fn(Vector, Tensor) -> Vector,
) {
    let with_warps = |warps| TensorOpGemm::new(a.dtype(), c.dtype(), DType::F32, warps);
    let large = with_warps([2, 4, 1]).with_tile([128, 256, 64], 3);
    let [x, y, z] = [a, b, c].map(|matrix| Access::of(matrix.slice((.., .., c.extent(2) - 1))));
    // Narrow accesses need many addresses, so each thread must have fewer sums.
    let small = match (x.is_dense && y.is_dense && z.is_dense, x.bytes.min(y.bytes)) {
        (false, _) => with_warps([2, 4, 1]).with_tile([64, 128, 32], 4),
        (true, ..8) => with_warps([2, 4, 1]),
        (true, _) => with_warps([2, 2, 1]),
    };
    let is_possible = large.shared_bytes() <= i64::from(target().max_shared_bytes());
    let tiles = c.extent(0) / large.tile[0] * (c.extent(1) / large.tile[1]) * c.extent(2);
    if is_possible && x.is_widest() && y.is_widest() && tiles >= BUSY_BLOCKS {
        large.launch_with(a, b, c, stream, &epilogue);
    } else {
        small.launch_with(a, b, c, stream, &epilogue);
    }
}
