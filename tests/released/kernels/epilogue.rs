//! Steps for the epilogue of the library's GEMMs, on `f32` sums.

use ferrocute::prelude::*;

use crate::fast::exp2;

/// The logarithm to base 2 of Φ(-x) from 0 to [`TAIL_END`], highest power first. It is a minimax
/// fit, weighted by the effect on GELU.
const TAIL: [f32; 6] =
    [-0.000_476_963_5, 0.007_113_224_4, -0.051_909_268, -0.459_887_77, -1.150_846_4, -1.000_026_6];
/// From here on Φ(-x) is under 1e-9.
const TAIL_END: f64 = 6.0;

/// The epilogue that adds an element of `bias` to each of so many columns. Call it in host code.
pub fn bias(bias: Tensor, columns: Int) -> impl Fn(Vector, Tensor) -> Vector {
    require(
        bias.size().equal(columns),
        "the bias has {} elements for {} columns",
        &[bias.size(), columns],
    );
    // A thread holds pairs of neighbouring columns, which one access can read.
    let is_paired = bias.size().divisibility().is_multiple_of(2);
    move |sums, places| {
        let column = |index: usize| places.coordinate(index).sizes::<3>()[1];
        let terms = Vector::from_fn(sums.shape(), |index| match is_paired {
            true => bias.tile(2, column(index & !1).min(bias.size() - 2) / 2).load().at(index % 2),
            false => bias.at(column(index).min(bias.size() - 1)),
        });
        sums + terms.to(sums.dtype())
    }
}

/// `x * Φ(x)`, within 1e-6 times the larger of `|x|` and 1.
pub fn gelu(x: Vector) -> Vector {
    x.map(|x| {
        let distance = x.abs().min(TAIL_END);
        let terms = TAIL.into_iter().map(|term| Scalar::new(DType::F32, term));
        let exponent =
            terms.reduce(|sum, term| sum.mul_add(distance, term)).expect("there are terms");
        // Unlike `max`, this keeps a NaN.
        let positive_part = x.abs().mul_add(0.5, x * 0.5);
        (-distance).mul_add(exp2(exponent), positive_part)
    })
}
