//! One call of an operator on a framework's arrays: which outputs it has, and how its arrays become
//! the kernel's tensors.

use std::iter::zip;
use std::ops::Range;

use enum_as_inner::EnumAsInner;
use ferrocute::{DType, Diagnostic};
use smallvec::SmallVec;

use super::shapes::Binding;
use super::{Constant, Dimension, Dimensions, Extents, Leading, Operation, TensorClass};

/// Where the elements of a framework's array are.
#[derive(Clone, Debug)]
pub struct Array {
    /// The type of its elements.
    pub dtype: DType,
    /// The address of its first element.
    pub address: usize,
    /// Its extents.
    pub shape: Extents,
    /// Its strides, in elements.
    pub strides: Extents,
    /// What the kernel is compiled to know of it, after [`Call::specialize`].
    pub class: TensorClass,
}

impl Array {
    /// The most elements that a [`TensorClass::width`] counts: 16 bytes of 16-bit floats.
    pub(crate) const MAX_WIDTH: u64 = 8;

    /// An array with these strides.
    pub fn new(dtype: DType, address: usize, shape: Extents, strides: Extents) -> Self {
        Array { dtype, address, shape, strides, class: TensorClass::ANY }
    }

    /// A row-major array at an address of any alignment.
    pub fn row_major(dtype: DType, shape: Extents) -> Self {
        let size =
            |rest: &[i64]| rest.iter().fold(1, |all: i64, &it| all.saturating_mul(it.max(1)));
        let strides = (1..=shape.len()).map(|next| size(&shape[next..])).collect();
        Array::new(dtype, 0, shape, strides)
    }

    /// Whether it has the strides of a new row-major array.
    pub fn is_row_major(&self) -> bool {
        let next =
            |size: i64, (&extent, &stride)| (stride == size).then(|| size.saturating_mul(extent));
        !self.is_empty() && zip(&self.shape, &self.strides).rev().try_fold(1, next).is_some()
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The [`TensorClass::width`] of accesses along a mode with stride 1.
    pub(crate) fn width_along(&self, major: usize) -> u64 {
        let start = match self.address as u64 % 16 {
            0 => Array::MAX_WIDTH,
            past => (past / u64::from(self.dtype.bytes())).max(1),
        };
        let others = (0..self.shape.len()).filter(|&mode| mode != major && self.shape[mode] > 1);
        let bits = others.fold(self.shape[major], |bits, mode| bits | self.strides[mode]);
        1 << (start | bits as u64).trailing_zeros()
    }

    /// The addresses from its lowest byte to its highest.
    fn span(&self) -> Range<i128> {
        let (start, bytes) = (self.address as i128, i128::from(self.dtype.bytes()));
        zip(&self.shape, &self.strides).fold(start..start + bytes, |span, (&extent, &stride)| {
            let last = (i128::from(extent - 1) * i128::from(stride)).saturating_mul(bytes);
            span.start.saturating_add(last.min(0))..span.end.saturating_add(last.max(0))
        })
    }

    /// Whether it may share a byte with another array.
    pub fn may_overlap(&self, other: &Array) -> bool {
        let (own, others) = (self.span(), other.span());
        !self.is_empty() && !other.is_empty() && own.start < others.end && others.start < own.end
    }

    /// Whether its elements are known to have distinct addresses: each dimension steps past all
    /// those with smaller strides.
    pub fn has_distinct_elements(&self) -> bool {
        let strides = self.strides.iter().map(|it| it.unsigned_abs());
        let mut axes: Extents<_> = zip(strides, &self.shape).filter(|it| *it.1 > 1).collect();
        axes.sort_unstable();
        let mut last: u64 = 0;
        self.is_empty()
            || axes.into_iter().all(|(stride, &extent)| {
                let next = last.saturating_add(stride.saturating_mul(extent as u64 - 1));
                stride > std::mem::replace(&mut last, next)
            })
    }

    /// Merges its last dimensions into one, if it is row-major and they have the extents of `row`.
    pub fn with_flat_rows(&self, row: &[i64]) -> Option<Array> {
        let outer = self.shape.strip_suffix(row).filter(|_| self.is_row_major())?;
        let shape = outer.iter().copied().chain([row.iter().product()]).collect();
        Some(Array { address: self.address, ..Array::row_major(self.dtype, shape) })
    }

    /// Replaces so many leading dimensions by one mode.
    fn set_first_mode(&mut self, count: usize, (extent, stride): (i64, i64)) {
        for (items, first) in [(&mut self.shape, extent), (&mut self.strides, stride)] {
            if count == 0 {
                items.insert(0, first);
            } else {
                items.drain(1..count);
                items[0] = first;
            }
        }
    }

    /// The one mode that visits so many leading dimensions in row-major order, if there is one.
    fn merged(&self, count: usize) -> Option<(i64, i64)> {
        let mut axes = zip(&self.shape[..count], &self.strides).filter(|it| *it.0 != 1).rev();
        // The stride of a single row does not matter, so it is that of dense rows.
        let pitch = self.shape.get(count).map_or(1, |it| it.saturating_mul(self.strides[count]));
        let first = axes.next().map_or((1, pitch), |(&extent, &stride)| (extent, stride));
        axes.try_fold(first, |(size, step), (&extent, &stride)| {
            let follows = step.checked_mul(size) == Some(stride) || self.is_empty();
            Some((size.checked_mul(extent).filter(|_| follows)?, step))
        })
    }
}

/// The argument of one parameter in a [`Call`].
#[derive(Clone, Debug, EnumAsInner)]
pub enum CallValue {
    /// It is left out.
    None,
    /// An array.
    Array(Array),
    /// A number or an option.
    Constant(Constant),
    /// A function, which stays with the caller.
    Function,
}

/// A call of an operator. The caller adds an array for each of the `outputs`, and then calls
/// [`Call::specialize`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Call {
    /// What is called.
    pub operation: &'static Operation,
    /// The argument of each parameter.
    pub values: Vec<CallValue>,
    /// The extents of the operation's dimensions.
    pub dimensions: Dimensions,
    /// The parameter's index and the dtype of each output and workspace, the result first.
    pub outputs: SmallVec<[(usize, DType); 6]>,
    /// Whether a backward pass may follow, for which outputs must be saved.
    pub(crate) needs_gradient: bool,
    /// The parameter of an input that the kernel cannot read where it is.
    pub(crate) misaligned: Option<usize>,
}

impl Call {
    /// Chooses the outputs for arguments of which [`Operation::validate`] gave the `dimensions`.
    pub fn new(
        operation: &'static Operation,
        values: Vec<CallValue>,
        dimensions: Dimensions,
        needs_gradient: bool,
    ) -> Result<Self, Diagnostic> {
        let outputs = SmallVec::new();
        let mut call =
            Call { operation, values, dimensions, outputs, needs_gradient, misaligned: None };
        (operation.operator().outputs)(&mut call)?;
        Ok(call)
    }

    /// Gives each array the modes of the kernel's tensor, and then its class. An error is the
    /// parameter of an array that must first be replaced by a row-major copy.
    pub fn specialize(&mut self) -> Result<(), usize> {
        for (index, value) in self.values.iter_mut().enumerate() {
            let CallValue::Array(array) = value else { continue };
            let parameter = &self.operation.parameters[index];
            let count = array.shape.len() + 1 - parameter.shape.len();
            match parameter.leading {
                Leading::Merged => array.set_first_mode(count, array.merged(count).ok_or(index)?),
                Leading::Broadcast if count == 0 || array.shape[0] == 1 => {
                    let binding = self.dimensions.find(parameter.shape[0].symbol);
                    array.set_first_mode(count, (binding.and_then(|it| it.extent).unwrap_or(1), 0));
                }
                _ => {}
            }
        }
        (self.operation.operator().specialize)(self);
        self.misaligned.take().map_or(Ok(()), Err)
    }

    /// The dtype of a required input.
    pub(crate) fn dtype_of(&self, name: &str) -> DType {
        self.values[self.operation.index_of(name)].as_array().expect("it is required").dtype
    }

    pub(crate) fn constant(&self, name: &str) -> Option<&Constant> {
        self.values[self.operation.index_of(name)].as_constant()
    }

    /// The option `NAME_dtype` or, for an empty name, `dtype`, if there is one and it is given.
    pub(crate) fn dtype_option(&self, name: &str) -> Option<DType> {
        let mut options = zip(self.operation.parameters, &self.values);
        options.find(|it| it.0.dtype_of() == Some(name))?.1.as_constant()?.as_d_type().copied()
    }

    pub(crate) fn set_constant(&mut self, name: &str, constant: Constant) {
        self.values[self.operation.index_of(name)] = CallValue::Constant(constant);
    }

    /// The extent of a dimension, unless it is symbolic.
    pub(crate) fn extent(&self, dimension: Dimension) -> Option<i64> {
        self.dimensions.find(dimension.symbol)?.extent
    }

    /// Chooses the extent of a dimension that no input has.
    pub(crate) fn set_extent(&mut self, Dimension { symbol, .. }: Dimension, extent: i64) {
        self.dimensions.0.push(Binding { symbol, source: None, extent: Some(extent) });
    }

    pub(crate) fn add_output(&mut self, name: &str, dtype: DType) {
        self.outputs.push((self.operation.index_of(name), dtype));
    }

    /// Each array, with the index of its parameter.
    pub fn arrays(&mut self) -> impl Iterator<Item = (usize, &mut Array)> {
        let values = self.values.iter_mut().enumerate();
        values.filter_map(|(index, value)| Some((index, value.as_array_mut()?)))
    }
}
