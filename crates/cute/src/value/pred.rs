//! Truth values.

use ferrocute_ir::{Constant, DType, Op};

use crate::{Number, Scalar};

/// A truth value that may be known only at run time. An `if` on one records a branch.
#[derive(Clone, Copy, Debug, derive_more::Display)]
pub struct Pred(Scalar);

impl Pred {
    /// Its value, if that is known while tracing.
    pub fn as_static(self) -> Option<bool> {
        self.0.as_constant().map(|constant| constant.bits() == 1)
    }

    /// `then` if it holds, else `otherwise`, without a branch.
    pub fn select(self, then: impl Into<Number>, otherwise: impl Into<Number>) -> Scalar {
        let [then, otherwise] = Number::pair(then.into(), otherwise.into());
        Scalar::pure(Op::Select, [self.0, then, otherwise], then.dtype())
    }
}

impl From<bool> for Pred {
    fn from(value: bool) -> Self {
        Pred(Constant::boolean(value).into())
    }
}

/// The scalar must be a `bool`.
impl From<Scalar> for Pred {
    fn from(scalar: Scalar) -> Self {
        Pred(Number::Scalar(scalar).expect(DType::Bool))
    }
}

impl From<Pred> for Scalar {
    fn from(pred: Pred) -> Self {
        pred.0
    }
}
