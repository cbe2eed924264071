//! The type of what a PTX register holds.

use ferrocute_ir::DType;

use crate::{Elements, Vector, ensure, promotion};

/// The type of a result: a number, or so many numbers in one register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PtxType {
    /// The type of each number.
    pub dtype: DType,
    /// How many there are, if it is a vector.
    pub lanes: Option<usize>,
}

impl PtxType {
    /// The type of a number or a vector.
    pub fn of(value: Elements) -> Self {
        match value {
            Elements::All(number) => PtxType { dtype: promotion::dtype_of(number), lanes: None },
            Elements::Each(it) => PtxType { dtype: it.dtype(), lanes: Some(it.elements().len()) },
        }
    }

    pub(crate) fn bits(self) -> usize {
        let each = if self.dtype == DType::Bool { 1 } else { self.dtype.element_bits() };
        (each as usize).saturating_mul(self.lanes.unwrap_or(1))
    }

    /// Reinterprets a value as this type, which must have as many bits.
    pub fn bit_cast(self, value: Elements) -> Elements {
        let from = PtxType::of(value);
        ensure!(from.bits() == self.bits(), Type, "the bits of {from} cannot be read as {self}");
        let cast = match value {
            _ if from == self => return value,
            Elements::All(number) => Vector::full([1], promotion::scalar(number)),
            Elements::Each(vector) => vector,
        }
        .bit_cast(self.dtype);
        if self.lanes.is_some() { cast.into() } else { cast.elements()[0].into() }
    }
}

impl std::fmt::Display for PtxType {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.lanes {
            Some(lanes) => write!(f, "vector<{lanes}x{}>", self.dtype),
            None => self.dtype.fmt(f),
        }
    }
}
