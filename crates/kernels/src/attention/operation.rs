//! The descriptor of attention.

use std::iter::zip;

use ferrocute::prelude::*;

use super::Attention;
use crate::operation::*;

const BATCHES: Dimension = Dimension { symbol: "batches", plural: "numbers of batches" };
const HEADS: Dimension = Dimension { symbol: "heads", plural: "numbers of heads" };
const KEY_HEADS: Dimension = Dimension { symbol: "key heads", ..HEADS };
const QUERIES: Dimension = Dimension { symbol: "queries", plural: "lengths" };
const KEYS: Dimension = Dimension { symbol: "keys", ..QUERIES };
const HEAD_SIZE: Dimension = Dimension { symbol: "head size", plural: "head sizes" };
const BY_QUERY: &[Dimension] = &[BATCHES, HEADS, QUERIES, HEAD_SIZE];
const BY_KEY: &[Dimension] = &[BATCHES, KEY_HEADS, KEYS, HEAD_SIZE];

const fn tensor(name: &'static str, kind: Kind, shape: &'static [Dimension]) -> Parameter {
    Parameter::new(name, kind).shaped(Leading::Single, shape).holding(Elements::Like("query"))
}

pub(crate) static ATTENTION: Operation = Operation {
    name: "attention",
    doc: "Launches attention on tensors of (batches, heads, length, head size), with any strides.\n\n\
          The head size is a static 64 or 128. `key` and `value` may have fewer heads, and the mask \
          is (batches, heads, queries, keys). `score_mod(score, batch, head, query, key)` changes \
          one scaled `Float32` score. It is traced many times, as if it were marked `@cute.jit`. \
          The scale must be positive unless there is a mask, a `score_mod` or `any_scale`.",
    parameters: &[
        tensor("query", Kind::Input, BY_QUERY).holding(Elements::HALVES),
        tensor("key", Kind::Input, BY_KEY),
        tensor("value", Kind::Input, BY_KEY),
        Parameter {
            strides_like: Some(("query", [1, 2])),
            ..tensor("out", Kind::Output, BY_QUERY)
        },
        tensor("mask", Kind::Input, &[BATCHES, HEADS, QUERIES, KEYS])
            .holding(Elements::Where("bool or floats", |it| it == DType::Bool || it.is_float()))
            .labelled("attn_mask")
            .optional(),
        Parameter::new("is_causal", Kind::Bool).optional(),
        Parameter::new("scale", Kind::Float).optional(),
        Parameter::new("score_mod", Kind::ScalarFunction).optional(),
        Parameter::kernel_option("any_scale", Kind::Bool),
    ],
    launch: |it, stream| {
        let [query, key, value, out] = it.tensors(["query", "key", "value", "out"]);
        let score_mod = it.scalar_function("score_mod");
        let modify = |score, coordinate: [Int; 4]| {
            let [batch, head, query, key] = coordinate.map(Int::to_scalar);
            score_mod.map_or(score, |function| function(&[score, batch, head, query, key]))
        };
        let attention = Attention {
            is_causal: it.flag("is_causal"),
            scale: it.number("scale").map(|scale| scale.to(DType::F32)),
            mask: it.optional("mask"),
            modifier: (it.flag("any_scale") || score_mod.is_some()).then_some(&modify),
        };
        attention.launch(query, key, value, out, stream);
    },
    operator: Some(Operator {
        follows_named_target: true,
        ..Operator::new("attention", specialize)
    }),
};

/// Compiles for the head size, and for operands that TMA can read. Other operands are copied.
fn specialize(call: &mut Call) {
    let (size, mask) = (call.extent(HEAD_SIZE), call.operation.index_of("mask"));
    let (width, mut misaligned) = (Array::MAX_WIDTH, None);
    for (index, array) in call.arrays() {
        array.class = class_of(array);
        if index != mask {
            let is_forward = zip(&array.shape, &array.strides).all(|it| *it.0 == 1 || *it.1 >= 0);
            let is_aligned = is_forward && array.strides[3] == 1 && array.width_along(3) == width;
            // No copy helps another head size, which the kernel refuses.
            if !is_aligned && !array.is_empty() && array.shape[3] % width as i64 == 0 {
                misaligned = Some(index);
            }
            array.class = TensorClass { major: Some(3), major_extent: size, width, ..array.class };
        }
    }
    call.misaligned = misaligned;
    let scale = call.constant("scale").and_then(Constant::as_float).copied();
    let scale = scale.unwrap_or_else(|| (size.unwrap_or(1) as f64).powf(-0.5));
    call.set_constant("scale", Constant::Float(scale));
    call.set_constant("any_scale", Constant::Bool(scale <= 0.0 || scale.is_nan()));
}

/// The class that knows an array's dense mode and its broadcast modes.
fn class_of(array @ Array { shape, strides, .. }: &Array) -> TensorClass {
    let bits = |test: &dyn Fn(usize) -> bool| (0..4).filter(|&it| test(it)).map(|it| 1 << it).sum();
    TensorClass {
        major: (0..4).filter(|&mode| strides[mode] == 1).max_by_key(|&mode| shape[mode] > 1),
        broadcast_modes: bits(&|mode| strides[mode] == 0 && shape[mode] > 1 && !array.is_empty()),
        long_modes: bits(&|mode| shape[mode] > i32::MAX.into()),
        ..TensorClass::ANY
    }
}
