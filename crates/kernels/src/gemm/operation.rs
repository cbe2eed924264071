//! The descriptors of the GEMMs.

use ferrocute::prelude::*;

use super::{HopperGemm, TensorOpGemm, matmul_with};
use crate::epilogue;
use crate::operation::*;

const L: Dimension = Dimension { symbol: "L", plural: "numbers of batches" };
const M: Dimension = Dimension { symbol: "M", plural: "numbers of rows" };
const N: Dimension = Dimension { symbol: "N", plural: "numbers of columns" };
const K: Dimension = Dimension { symbol: "K", plural: "inner extents" };

const fn matrices(name: &'static str, kind: Kind, shape: &'static [Dimension]) -> Parameter {
    Parameter::new(name, kind).shaped(Leading::Broadcast, shape).holding(Elements::Like("a"))
}

const EPILOGUE: Parameter = Parameter::kernel_option("epilogue_op", Kind::VectorFunction);

pub(crate) static MATMUL: Operation = Operation {
    name: "matmul",
    doc: "Launches `out = epilogue_op(a @ b + bias)` on (M,K) and (K,N), or on batches of them.\n\n\
          It takes the Hopper GEMM where the target and the tensors' alignment allow, and then the \
          operands may be 8-bit floats. `bias` has one element for each column. `epilogue_op` gets \
          some of a thread's `Float32` accumulators as a `TensorSSA`, and is traced several times.",
    parameters: &[
        matrices("a", Kind::Input, &[L, M, K]).holding(Elements::HALVES),
        matrices("b", Kind::Input, &[L, K, N]),
        matrices("out", Kind::Output, &[L, M, N]),
        Parameter::kernel_option("bias", Kind::Input),
        EPILOGUE,
    ],
    launch: |it, stream| {
        let ([a, b, out], finish) =
            (it.tensors(["a", "b", "out"]), it.vector_function(EPILOGUE.name));
        let columns = out.extent(out.rank().saturating_sub(1));
        let add_bias = it.optional("bias").map(|bias| epilogue::bias(bias, columns));
        matmul_with(a, b, out, stream, |acc, coordinates| {
            finish(add_bias.as_ref().map_or(acc, |add| add(acc, coordinates)))
        });
    },
    operator: Some(Operator {
        takes_out: true,
        backward: &[
            Gradient { operator: "gemm", input: Some("a"), renamed: &[("a", "dy"), ("b", "b.T")] },
            Gradient { operator: "gemm", input: Some("b"), renamed: &[("a", "a.T"), ("b", "dy")] },
        ],
        shares_extents: true,
        ..Operator::new("gemm", |call| call.arrays().for_each(|it| it.1.class = class_of(it.1)))
    }),
};

/// The widest access to an operand of `(batch, rows, columns)`.
fn class_of(array @ Array { shape, strides, .. }: &Array) -> TensorClass {
    if let Some(major) = [2, 1].into_iter().find(|&mode| shape[mode] == 0) {
        return TensorClass { major: Some(major), width: Array::MAX_WIDTH, ..TensorClass::ANY };
    }
    let major = [2, 1].into_iter().find(|&mode| strides[mode] == 1 && shape[mode] > 1);
    // The widest class may use TMA, which cannot step backward.
    let widest = Array::MAX_WIDTH >> u32::from(strides.iter().any(|&it| it < 0));
    let width = major.map_or(1, |major| array.width_along(major).min(widest));
    TensorClass { major, width, ..TensorClass::ANY }
}

const A: Parameter = Parameter::new("a", Kind::Input);
const B: Parameter = Parameter::new("b", Kind::Input);
const C: Parameter = Parameter::new("c", Kind::Output);
const TILE: Parameter = Parameter::kernel_option("tile", Kind::Constant);
const CLUSTER: Parameter = Parameter::kernel_option("cluster", Kind::Constant);
const SPLITS: Parameter = Parameter::kernel_option("splits", Kind::Constant);

pub(crate) static TENSOR_OP_GEMM: Operation = Operation {
    name: "TensorOpGemm",
    doc: "Launches `c = epilogue_op(a @ b.T)` with `mma.sync`, on (M,K,L), (N,K,L) and (M,N,L).",
    parameters: &[
        A,
        B,
        C,
        Parameter::kernel_option("ab_dtype", Kind::DType),
        Parameter::kernel_option("c_dtype", Kind::DType),
        Parameter::kernel_option("accumulator", Kind::DType),
        Parameter::kernel_option("warps", Kind::Constant),
        TILE,
        Parameter::kernel_option("stages", Kind::Constant),
        EPILOGUE,
    ],
    launch: |it, stream| {
        let [a, b, c] = it.tensors(["a", "b", "c"]);
        let gemm = TensorOpGemm::new(
            it.dtype("ab_dtype").unwrap_or(a.dtype()),
            it.dtype("c_dtype").unwrap_or(c.dtype()),
            it.dtype("accumulator").unwrap_or(DType::F32),
            it.integers("warps").unwrap_or([2, 2, 1]),
        );
        let gemm = match (it.integers("tile"), it.integer("stages")) {
            (Some(tile), Some(stages)) => gemm.with_tile(tile, stages),
            (None, None) => gemm,
            _ => refuse!(Value, "give both `tile` and `stages`, or neither"),
        };
        gemm.launch_with(a, b, c, stream, |acc, _| it.vector_function(EPILOGUE.name)(acc));
    },
    operator: None,
};

pub(crate) static HOPPER_GEMM: Operation = Operation {
    name: "HopperGemm",
    doc: "Launches `c = a @ b.T` with TMA and `wgmma`, on (M,K,L), (N,K,L) and (M,N,L).",
    parameters: &[A, B, C, TILE, CLUSTER, SPLITS],
    launch: |it, stream| {
        let tensors @ [a, b, c] = it.tensors(["a", "b", "c"]);
        let tile = it.integers("tile").unwrap_or([128, 256]);
        let cluster = it.integers("cluster").unwrap_or([1, 1]);
        let gemm = HopperGemm::new(tensors.map(Tensor::dtype), tile, cluster);
        gemm.with_splits(it.integer("splits").unwrap_or(1)).launch(a, b, c, stream);
    },
    operator: None,
};
