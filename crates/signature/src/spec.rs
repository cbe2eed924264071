//! The specification of each kind of argument: tensors, pointers, scalars and streams.
//!
//! Each type is generic over how it refers to a symbolic integer: users write [`SymInt`], and a
//! [`Signature`](crate::Signature) holds the same types with [`SymbolId`](crate::SymbolId).

use ferrocute_ir::DType;
use serde::{Deserialize, Serialize};

use crate::{SignatureError, SymInt};

/// The length of one mode of a tensor. It is never negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Extent<S = SymInt> {
    /// Exactly this length.
    Static(i64),
    /// Any length that keeps the symbol's promises.
    Symbol(S),
}

/// The distance in elements between neighbours along one mode of a tensor.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stride<S = SymInt> {
    /// Exactly this distance.
    Static(i64),
    /// Any distance, of any sign, that keeps the symbol's promises.
    Symbol(S),
    /// A product of the tensor's own extents, as in a compact tensor. It has 64 bits.
    Product {
        /// The product of the static extents.
        factor: i64,
        /// The symbolic extents; at least one.
        symbols: Vec<S>,
    },
}

macro_rules! from_integers {
    ($($target:ident),*) => {$(
        impl From<i64> for $target {
            fn from(value: i64) -> Self {
                Self::Static(value)
            }
        }

        impl From<i32> for $target {
            fn from(value: i32) -> Self {
                Self::Static(value.into())
            }
        }

        impl From<SymInt> for $target {
            fn from(symbol: SymInt) -> Self {
                Self::Symbol(symbol)
            }
        }
    )*};
}
from_integers!(Extent, Stride);

/// A list of extents or strides: an array, a vector, or a tuple that mixes integers and symbols.
pub trait Modes<T> {
    /// One item for each mode.
    fn into_modes(self) -> Vec<T>;
}

impl<T, U: Into<T>, const N: usize> Modes<T> for [U; N] {
    fn into_modes(self) -> Vec<T> {
        self.into_iter().map(Into::into).collect()
    }
}

impl<T, U: Into<T>> Modes<T> for Vec<U> {
    fn into_modes(self) -> Vec<T> {
        self.into_iter().map(Into::into).collect()
    }
}

macro_rules! tuple_modes {
    ($(($($item:ident $field:tt),*))*) => {$(
        impl<T, $($item: Into<T>),*> Modes<T> for ($($item,)*) {
            fn into_modes(self) -> Vec<T> {
                vec![$(self.$field.into()),*]
            }
        }
    )*};
}
tuple_modes! {
    () (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}

/// Where an argument's memory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeviceKind {
    /// On a CUDA device, or on the CPU when the simulator is on. Kernels can use it.
    Gpu,
    /// On the CPU. The host code can use it.
    Host,
}

/// A fake tensor: what is promised about a tensor argument, without any data.
///
/// ```
/// use ferrocute_signature::{SymInt, TensorSpec};
/// use ferrocute_ir::DType;
/// let rows = SymInt::new();
/// let compact = TensorSpec::row_major(DType::F16, (rows, 64)).aligned(16);
/// let padded = TensorSpec::strided(DType::F16, (rows, 64), (SymInt::new_64().divisible_by(8), 1));
/// assert_eq!(compact.shape, padded.shape);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TensorSpec<S = SymInt> {
    /// The type of its elements.
    pub dtype: DType,
    /// One extent for each mode.
    pub shape: Vec<Extent<S>>,
    /// One stride for each mode.
    pub strides: Vec<Stride<S>>,
    /// The first element's address is a multiple of this power of two, in bytes.
    pub alignment: u64,
    /// Where it is.
    pub device: DeviceKind,
}

impl<S> TensorSpec<S> {
    /// For a packed type, the mode along which two neighbours share a byte: the last with a static
    /// stride of 1 and an extent other than 1. Its extent and the other strides must be even.
    pub fn packed_mode(&self) -> Option<usize> {
        let mut modes = self.shape.iter().zip(&self.strides);
        let mode = modes.rposition(|(extent, stride)| {
            matches!(stride, Stride::Static(1)) && !matches!(extent, Extent::Static(1))
        });
        mode.filter(|_| self.dtype.is_packed())
    }

    /// The symbols among its extents.
    pub fn extent_symbols(&self) -> impl Iterator<Item = &S> {
        self.shape.iter().filter_map(|extent| match extent {
            Extent::Symbol(symbol) => Some(symbol),
            Extent::Static(_) => None,
        })
    }
}

impl TensorSpec {
    /// A GPU tensor with these strides, aligned to one element.
    pub fn strided(dtype: DType, shape: impl Modes<Extent>, strides: impl Modes<Stride>) -> Self {
        TensorSpec {
            dtype,
            shape: shape.into_modes(),
            strides: strides.into_modes(),
            alignment: dtype.bytes().into(),
            device: DeviceKind::Gpu,
        }
    }

    /// A GPU tensor without gaps. `stride_order[mode]` ranks the modes: 0 marks the one with
    /// stride 1, and the highest number the one with the largest stride.
    pub fn compact(
        dtype: DType,
        shape: impl Modes<Extent>,
        stride_order: &[usize],
    ) -> Result<Self, SignatureError> {
        let shape = shape.into_modes();
        let mut modes: Vec<usize> = (0..stride_order.len()).collect();
        modes.sort_by_key(|&mode| stride_order[mode]);
        if !modes.iter().map(|&mode| stride_order[mode]).eq(0..shape.len()) {
            let (order, rank) = (stride_order.to_vec(), shape.len());
            return Err(SignatureError::StrideOrder { order, rank });
        }
        Ok(Self::packed(dtype, shape, modes))
    }

    /// A compact GPU tensor whose last mode has stride 1.
    pub fn row_major(dtype: DType, shape: impl Modes<Extent>) -> Self {
        let shape = shape.into_modes();
        let modes = (0..shape.len()).rev().collect();
        Self::packed(dtype, shape, modes)
    }

    /// A compact GPU tensor whose first mode has stride 1.
    pub fn column_major(dtype: DType, shape: impl Modes<Extent>) -> Self {
        let shape = shape.into_modes();
        let modes = (0..shape.len()).collect();
        Self::packed(dtype, shape, modes)
    }

    fn packed(dtype: DType, shape: Vec<Extent>, fastest_first: Vec<usize>) -> Self {
        let mut strides = vec![Stride::Static(1); shape.len()];
        let (mut factor, mut symbols) = (1_i64, Vec::new());
        for mode in fastest_first {
            strides[mode] = if symbols.is_empty() {
                Stride::Static(factor)
            } else {
                Stride::Product { factor, symbols: symbols.clone() }
            };
            match shape[mode] {
                // A shape that saturates this is refused when it joins a signature.
                Extent::Static(extent) => factor = factor.saturating_mul(extent),
                Extent::Symbol(symbol) => symbols.push(symbol),
            }
        }
        Self::strided(dtype, shape, strides)
    }

    /// Promises that the first element's address is a multiple of `bytes`.
    #[must_use]
    pub fn aligned(self, bytes: u64) -> Self {
        TensorSpec { alignment: bytes, ..self }
    }

    /// Says where the tensor is.
    #[must_use]
    pub fn on(self, device: DeviceKind) -> Self {
        TensorSpec { device, ..self }
    }
}

/// What is promised about a raw address. Nothing can check what lies behind it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PointerSpec {
    /// The type of its elements.
    pub dtype: DType,
    /// The address is a multiple of this power of two, in bytes.
    pub alignment: u64,
    /// Where it points.
    pub device: DeviceKind,
}

impl PointerSpec {
    /// A GPU address, aligned to one element.
    pub fn new(dtype: DType) -> Self {
        PointerSpec { dtype, alignment: dtype.bytes().into(), device: DeviceKind::Gpu }
    }

    /// Promises that the address is a multiple of `bytes`.
    #[must_use]
    pub fn aligned(self, bytes: u64) -> Self {
        PointerSpec { alignment: bytes, ..self }
    }

    /// Says where it points.
    #[must_use]
    pub fn on(self, device: DeviceKind) -> Self {
        PointerSpec { device, ..self }
    }
}

/// A fake CUDA stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StreamSpec {
    /// The caller passes it: an opaque pointer, an integer, or None for the default stream.
    Explicit,
    /// The caller passes nothing, and the environment's current stream is used.
    Environment,
}

/// What is promised about one argument.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ArgumentSpec<S = SymInt> {
    /// A DLPack tensor.
    Tensor(TensorSpec<S>),
    /// A raw address.
    Pointer(PointerSpec),
    /// A number or a boolean.
    Scalar(DType),
    /// An integer that other arguments may share.
    Symbol(S),
    /// A CUDA stream.
    Stream(StreamSpec),
    /// None.
    None,
    /// Exactly this integer.
    Constant(i64),
    /// A TVM-FFI array of these.
    Tuple(Vec<ArgumentSpec<S>>),
}

macro_rules! into_argument {
    ($($variant:ident($source:ty)),*) => {$(
        impl From<$source> for ArgumentSpec {
            fn from(value: $source) -> Self {
                Self::$variant(value)
            }
        }
    )*};
}
into_argument!(
    Tensor(TensorSpec),
    Pointer(PointerSpec),
    Scalar(DType),
    Symbol(SymInt),
    Stream(StreamSpec),
    Tuple(Vec<ArgumentSpec>)
);

impl From<&TensorSpec> for ArgumentSpec {
    fn from(tensor: &TensorSpec) -> Self {
        Self::Tensor(tensor.clone())
    }
}

impl<S> ArgumentSpec<S> {
    /// Whether the caller passes a value for it. Only the environment's stream takes none.
    pub fn is_passed(&self) -> bool {
        !matches!(self, Self::Stream(StreamSpec::Environment))
    }

    /// The tensor, if it is one.
    pub fn as_tensor(&self) -> Option<&TensorSpec<S>> {
        if let Self::Tensor(tensor) = self { Some(tensor) } else { None }
    }
}
