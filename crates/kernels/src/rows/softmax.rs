//! The softmax of each row, and its gradient.

use std::f32::consts::LOG2_E;

use ferrocute::prelude::*;

use super::chunk::Chunk;
use super::merge::Reduction;
use super::plan::{Job, Passes};
use super::{Launch, float, operation};
use crate::fast::exp2;

/// `LOG2_E` in 15 bits, off by 5 in a million, whose product with a `bf16` is exact.
const SHORT_LOG2_E: f32 = f32::from_bits(LOG2_E.to_bits() & !0x1ff);

/// `exp(x - max)` for elements of one type, as exactly as a result of another needs it.
#[derive(Clone, Copy)]
pub(super) struct Exponential {
    pub input: DType,
    pub result: DType,
}

impl Exponential {
    pub fn below(self, max: Scalar, x: Vector) -> Vector {
        match (self.input, self.result) {
            (_, DType::F32) => (x - max).exp(),
            (DType::BF16, DType::BF16) => {
                // The factor could overflow a huge maximum, beside which all else gives 0 anyway.
                let factor = max.abs().less(1e30).select(float(SHORT_LOG2_E), 1.0);
                x.map(|x| exp2(x.mul_add(factor, -(max * factor))))
            }
            _ => x.map(|x| exp2((x - max) * LOG2_E)),
        }
    }

    /// A chunk's partial result of [`Reduction::MaxAndSumExp`].
    pub fn partial(self, chunk: &Chunk, x: Vector) -> Vec<Scalar> {
        let max = chunk.max(x);
        vec![max, chunk.sum(self.below(max, x))]
    }
}

/// Sets each row of `out` to `exp(x) / sum(exp(x))`. `out` may be `x`.
pub fn softmax(x: Tensor, out: Tensor, launch: impl Into<Launch>) {
    operation::SOFTMAX.check(&[x, out].map(Some));
    let exp = Exponential { input: x.dtype(), result: out.dtype() };
    let job = Job::new("softmax", Passes::ReduceAndMap, &[x]);
    job.run_realigned(&[out], launch.into(), |row| {
        let all = row.reduce_row(Reduction::MaxAndSumExp, |chunk, x| exp.partial(chunk, x[0]));
        let (max, scale) = (all[0], all[1].recip());
        row.write(out, |chunk, x| match row.is_in_registers() {
            // These are the exponentials of the first pass.
            true => {
                let own = chunk.max(x[0]);
                exp.below(own, x[0]) * ((own - max).exp() * scale)
            }
            false => exp.below(max, x[0]) * scale,
        });
    });
}

/// The gradient `dx` of [`softmax`], from its result `y` and the gradient `dy` of that.
pub fn softmax_backward(dy: Tensor, y: Tensor, dx: Tensor, launch: impl Into<Launch>) {
    operation::SOFTMAX_BACKWARD.check(&[dy, y, dx].map(Some));
    let job = Job::new("softmax_backward", Passes::ReduceAndMap, &[y, dy]);
    job.run_realigned(&[dx], launch.into(), |row| {
        let dot = row.reduce_row(Reduction::Sums(1), |chunk, it| vec![chunk.sum(it[0] * it[1])])[0];
        row.write(dx, |_, it| it[0] * (it[1] - dot));
    });
}
