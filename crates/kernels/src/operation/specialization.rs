//! What an operator's kernel is compiled for. Calls with equal specialisations share one function.

use std::collections::HashMap;
use std::iter::zip;

use ferrocute::Argument;
use ferrocute::prelude::*;
use ferrocute_signature::{ArgumentSpec, Extent, Stride, SymInt, TensorSpec};

use super::{Call, CallValue, Constant, Kind, Operation, Parameter, Value};

/// The bytes of the widest access.
const ACCESS_BYTES: u64 = 16;

/// What a kernel is compiled to know of a tensor, besides its dtype.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TensorClass {
    /// The mode with stride 1, if there is one.
    pub major: Option<usize>,
    /// That mode's extent, if it is static.
    pub major_extent: Option<i64>,
    /// The address, that mode's extent and the other strides are multiples of so many elements.
    pub width: u64,
    /// A bit for each mode with a static stride of 0.
    pub broadcast_modes: u32,
    /// A bit for each mode whose extent has 64 bits.
    pub long_modes: u32,
}

impl TensorClass {
    /// The class of any strides, and of extents that fit 32 bits.
    pub const ANY: Self = TensorClass {
        major: None,
        major_extent: None,
        width: 1,
        broadcast_modes: 0,
        long_modes: 0,
    };

    /// The alignment of the address, in bytes.
    pub fn alignment(&self, dtype: DType) -> u64 {
        (self.width * u64::from(dtype.bytes())).min(ACCESS_BYTES)
    }

    /// Tells the tracer the alignment and the major mode of a tensor that is in this class.
    pub fn assume(&self, tensor: Tensor) -> Tensor {
        let modes = (0..tensor.rank()).map(|mode| match (tensor.extent(mode), self.major) {
            (extent, Some(major)) if major == mode => {
                let assumed = || extent.assume_multiple_of(self.width);
                (self.major_extent.map_or_else(assumed, Int::from), Int::from(1))
            }
            (extent, _) => (extent, tensor.stride(mode).assume_multiple_of(self.width)),
        });
        let (shape, strides): (Vec<_>, Vec<_>) = modes.unzip();
        let pointer = tensor.pointer().assume_aligned(self.alignment(tensor.dtype()) as u32);
        Tensor::new(pointer, layout(shape, strides))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Class {
    None,
    Tensor(DType, TensorClass),
    Scalar(DType),
    Constant(Constant),
}

/// The key of a compiled function: an operation, and what is known of each argument.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Specialization {
    /// The name of the operation.
    name: &'static str,
    classes: Vec<Class>,
}

impl Call {
    /// The key of the call, after [`Call::specialize`]. It says nothing of functions.
    pub fn specialization(&self) -> Specialization {
        let class = |(parameter, value): (&Parameter, _)| match (parameter.kind, value) {
            _ if !parameter.is_in_kernel => Class::None,
            (_, &CallValue::None | &CallValue::Function) => Class::None,
            (_, CallValue::Array(array)) => Class::Tensor(array.dtype, array.class),
            (Kind::Float, _) => Class::Scalar(DType::F32),
            (Kind::Integer, _) => Class::Scalar(DType::I64),
            (_, CallValue::Constant(constant)) => Class::Constant(constant.clone()),
        };
        let classes = zip(self.operation.parameters, &self.values).map(class).collect();
        Specialization { name: self.operation.name, classes }
    }
}

impl Specialization {
    fn operation(&self) -> &'static Operation {
        Operation::find(self.name).expect("the name is an operation's")
    }

    fn arguments(&self) -> impl Iterator<Item = (&'static Parameter, &Class)> {
        zip(self.operation().parameters, &self.classes)
    }

    /// The arguments of the compiled function: the call's tensors and numbers, in order.
    pub fn signature(&self) -> Vec<(&'static str, ArgumentSpec)> {
        let mut shared = HashMap::new();
        let mut symbol = |name: &'static str, own: SymInt| {
            let new = || own.named(name).divisible_by(self.widest_along(name));
            let is_shared = self.operation().operator().shares_extents;
            if is_shared { *shared.entry(name).or_insert_with(new) } else { own }
        };
        let mut spec = |parameter: &Parameter, dtype: DType, class: TensorClass| {
            let modes = parameter.shape.iter().enumerate().map(|(mode, dimension)| {
                let has = |bits: u32| bits >> mode & 1 == 1;
                let own = if has(class.long_modes) { SymInt::new_64() } else { SymInt::new() };
                if class.major == Some(mode) {
                    let symbolic =
                        || symbol(dimension.symbol, own.divisible_by(class.width)).into();
                    return (class.major_extent.map_or_else(symbolic, Extent::Static), 1.into());
                }
                let stride = match has(class.broadcast_modes) {
                    true => Stride::Static(0),
                    false => SymInt::new_64().divisible_by(class.width).into(),
                };
                (symbol(dimension.symbol, own).into(), stride)
            });
            let (shape, strides): (Vec<Extent>, Vec<Stride>) = modes.unzip();
            TensorSpec::strided(dtype, shape, strides).aligned(class.alignment(dtype)).into()
        };
        let specs = self.arguments().filter_map(|(parameter, class)| match *class {
            Class::Tensor(dtype, class) => Some((parameter.name, spec(parameter, dtype, class))),
            Class::Scalar(dtype) => Some((parameter.name, dtype.into())),
            Class::None | Class::Constant(_) => None,
        });
        specs.collect()
    }

    /// The greatest width among the tensors whose major mode is this dimension.
    fn widest_along(&self, symbol: &str) -> u64 {
        let widths = self.arguments().filter_map(|(parameter, class)| match class {
            Class::Tensor(_, it) if parameter.shape[it.major?].symbol == symbol => Some(it.width),
            _ => None,
        });
        widths.max().unwrap_or(1)
    }

    /// Launches the kernel on the arguments of [`Specialization::signature`], in host code.
    pub fn launch(&self, traced: Vec<Argument>, stream: Stream) {
        let mut traced = traced.into_iter();
        let arguments = self.arguments().filter_map(|(parameter, class)| match class {
            Class::None => None,
            Class::Constant(constant) => Some((parameter.name, Value::Constant(constant.clone()))),
            _ => Some((parameter.name, Value::Traced(traced.next()?))),
        });
        self.operation().launch(&Vec::from_iter(arguments), stream);
    }
}
