//! The hardware's approximation that several kernels share.

use ferrocute::Scalar;
use ferrocute::math::{self, Function};

/// The hardware's `2ˣ`, which gives 0 below the normal numbers.
pub(crate) fn exp2(x: Scalar) -> Scalar {
    math::apply(Function::Exp2, &[x], true)
}
