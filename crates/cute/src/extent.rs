//! Python's arithmetic on 32-bit extents and indices, which must not wrap.
//!
//! Programs count on `x.shape[0] * x.shape[1]` being an `Int32`, and kernels are faster for it. So
//! such a result keeps 32 bits and remembers its exact value. Host code and conversions to 64 bits
//! get that value; for any other use the host checks that the two are equal.

use ferrocute_ir::{DType, Facts};
use ferrocute_layout::Tree;

use crate::trace::is_in_kernel;
use crate::trace::overflow::{Known, known};
use crate::{Arithmetic, Int, IntTuple, Number, OrFail, Scalar};

/// From this many bits on, a left shift of a block's index packs bits, and may wrap.
const PACKING_SHIFT: i64 = 16;

/// Both operands as exact integers, if one is an extent and the other an extent or a constant of 32
/// bits. In a product the other may be any `i32`.
fn operands(numbers: [Number; 2], is_product: bool) -> Option<[Int; 2]> {
    let operand = |number| match number {
        Number::Integer(value) => i32::try_from(value).ok().map(Int::from),
        Number::Scalar(it) if it.dtype() == DType::I32 => {
            let counts = is_product || it.is_extent() || it.as_constant().is_some();
            counts.then(|| it.exact().to_int())
        }
        _ => None,
    };
    let has_extent = numbers.iter().any(|it| matches!(it, Number::Scalar(it) if it.is_extent()));
    has_extent.then(|| Some([operand(numbers[0])?, operand(numbers[1])?]))?
}

/// Applies an operation, if its operands are extents.
pub(crate) fn apply(op: Arithmetic, x: Number, y: Number) -> Option<Scalar> {
    use Arithmetic::*;
    let [left, right] = operands([x, y], op == Mul)?;
    let narrow = [x, y].map(|it| it.to(DType::I32));
    let shift = right.as_static().filter(|it| op == Shl && (0..31).contains(it));
    if matches!(op, Add | Sub | Mul) || shift.is_some() {
        let exact = left.apply(op, right).to_scalar();
        let is_kept = exact.dtype() == DType::I32
            || match known(exact) {
                Known::Exactly => true,
                Known::Greatest => shift.is_none_or(|bits| bits < PACKING_SHIFT),
                Known::No => false,
            };
        // The low 32 bits of these need only those of the operands.
        return is_kept
            .then(|| op.apply(narrow[0].wrapped(), narrow[1].wrapped()).with_exact(exact));
    }
    (op != Shl).then(|| {
        exactly([x, y], |[x, y]| x.apply(op, y)).unwrap_or_else(|| {
            let is_division = matches!(op, Div | Rem | FloorDiv | FloorRem);
            let [x, y] = if is_division { narrow.map(with_sign) } else { narrow };
            Scalar::extent(op.apply(x, y))
        })
    })
}

/// Checks an extent whose exact value is not negative, which spares a division the care for signs.
fn with_sign(extent: Scalar) -> Scalar {
    match extent.facts().min < 0 && extent.exact().facts().min >= 0 {
        true => extent.assume(Facts::new(0, i32::MAX.into(), 1)),
        false => extent,
    }
}

/// The exact values of two extents of host code, if one of them may not fit 32 bits.
pub(crate) fn wide_operands(numbers: [Number; 2]) -> Option<[Int; 2]> {
    let is_wide = |it| matches!(it, Number::Scalar(it) if it.unchecked().is_some());
    (numbers.into_iter().any(is_wide) && !is_in_kernel()).then(|| operands(numbers, false))?
}

/// The extent that a function gives for the exact values of two extents. It is `None` in a kernel,
/// and if both fit 32 bits anyway.
pub fn exactly(numbers: [Number; 2], work: impl FnOnce([Int; 2]) -> Int) -> Option<Scalar> {
    wide_operands(numbers).map(|exact| Scalar::extent(work(exact).to_scalar()))
}

/// What a function gives for two integers, if one is an extent that may not fit 32 bits.
fn exactly_on_leaves(x: &IntTuple, y: &IntTuple, work: fn([Int; 2]) -> Int) -> Option<IntTuple> {
    let (&Tree::Leaf(x), &Tree::Leaf(y)) = (x, y) else { return None };
    let numbers = [x, y].map(|it| it.to_scalar().into());
    exactly(numbers, work).map(|it| Tree::Leaf(it.to_int()))
}

/// How many tiles cover a shape, mode by mode. Host code computes it from an extent's exact value.
pub fn ceil_div(shape: &IntTuple, tile: IntTuple) -> IntTuple {
    exactly_on_leaves(shape, &tile, |[x, y]| x.ceil_div(y))
        .unwrap_or_else(|| shape.ceil_div(tile).or_fail())
}

/// Rounds each mode up to a multiple of a tile's. Host code uses an extent's exact value.
pub fn round_up(shape: &IntTuple, tile: IntTuple) -> IntTuple {
    exactly_on_leaves(shape, &tile, |[x, y]| x.ceil_div(y) * y)
        .unwrap_or_else(|| shape.round_up(tile).or_fail())
}

/// An extent that may not fit 32 bits, in another type. An integer of up to 32 bits gets its low
/// bits, and so does a `u64` if the extent may be negative.
pub(crate) fn convert(extent: Scalar, dtype: DType) -> Scalar {
    let exact = extent.exact();
    match dtype {
        DType::I32 => extent,
        DType::U64 if exact.facts().min < 0 => extent.wrapped().to(DType::U32).to(dtype),
        DType::I64 | DType::U64 => exact.to(dtype),
        _ if dtype.is_integer() => extent.wrapped().to(dtype),
        _ if is_in_kernel() => extent.to(dtype),
        _ => exact.to(dtype),
    }
}

/// An exact integer as an `i32`, which is an extent if the host knows it.
pub(crate) fn narrowed(size: Int) -> Scalar {
    match size.as_static().is_none() && known(size.to_scalar()) == Known::Exactly {
        true => Scalar::extent(size.to_scalar()).to(DType::I32),
        false => size.to(DType::I32),
    }
}
