//! The signatures of compiled functions.
//!
//! A signature lists a function's arguments and its *promises*: the facts that the compiled code
//! assumes of them, such as a dtype, an extent, a divisibility or an alignment. The tracer makes
//! fake arguments from a signature, and the host code checks each promise on every call.
//!
//! A [`Signature`] is always valid, deserialised ones included, and canonical: two programs that
//! make the same promises have equal signatures, whichever [`SymInt`]s they made them from.

#![forbid(unsafe_code)]

mod display;
mod parse;
mod spec;
mod symbol;
mod validate;

use ferrocute_ir::DType;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

pub use parse::{Declaration, unknown_word};
pub use spec::{
    ArgumentSpec, DeviceKind, Extent, Modes, PointerSpec, StreamSpec, Stride, TensorSpec,
};
pub use symbol::{SymInt, Symbol, SymbolId, Width};
pub use validate::SignatureError;

/// The IR type of addresses and streams.
const ADDRESS: DType = DType::U64;

/// A function's arguments and result.
///
/// ```
/// use ferrocute_signature::{Signature, SymInt, TensorSpec};
/// use ferrocute_ir::DType;
/// let vector = TensorSpec::row_major(DType::F32, [SymInt::new().named("n")]);
/// let signature = Signature::new([("x", vector.into()), ("scale", DType::F32.into())])?;
/// assert_eq!(signature.to_string(), "(x: f32[n]:[1], scale: f32)");
/// # Ok::<(), ferrocute_signature::SignatureError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Signature {
    symbols: Vec<Symbol>,
    arguments: Vec<Argument>,
    result: Option<DType>,
}

#[derive(Deserialize)]
struct Unchecked {
    symbols: Vec<Symbol>,
    arguments: Vec<Argument>,
    result: Option<DType>,
}

impl TryFrom<Unchecked> for Signature {
    type Error = SignatureError;

    fn try_from(parts: Unchecked) -> Result<Self, SignatureError> {
        let Unchecked { symbols, arguments, result } = parts;
        let signature = Signature { symbols, arguments, result };
        validate::check(&signature)?;
        Ok(signature)
    }
}

/// One named argument of a signature.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Argument {
    /// Its name in messages.
    pub name: String,
    /// What is promised about it.
    pub spec: ArgumentSpec<SymbolId>,
    /// What a caller that has defaults, such as Python, passes if it is left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default: Option<Literal>,
}

/// The default of an argument.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Literal {
    /// None.
    None,
    /// A truth value.
    Bool(bool),
    /// An integer.
    Integer(i128),
    /// The bits of an `f64`.
    Float(u64),
    /// Several values.
    Tuple(Vec<Literal>),
}

/// One parameter of the host function's IR.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter {
    /// The symbol's name, or the argument's path, such as `pair[1]`.
    pub name: String,
    /// Its IR type. Addresses and streams are `u64`.
    pub dtype: DType,
    /// What it stands for.
    pub kind: ParameterKind,
}

/// What a [`Parameter`] stands for, and what the packed function has proved about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ParameterKind {
    /// The value of a symbolic integer.
    Symbol {
        /// It is a multiple of this.
        divisibility: u64,
        /// Its least value: 0 if it is some tensor's extent.
        min: i64,
        /// Its greatest value.
        max: i64,
    },
    /// The address of a tensor's first element, or a raw pointer.
    Address {
        /// It is a multiple of this.
        alignment: u64,
    },
    /// A scalar argument.
    Scalar,
    /// An explicit stream.
    Stream,
    /// The environment's stream.
    EnvironmentStream,
}

/// An argument that is not a tuple, with its path, such as `pair[1]`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Leaf<'a> {
    /// The argument's name, followed by its position in each enclosing tuple.
    pub path: String,
    /// What is promised about it.
    pub spec: &'a ArgumentSpec<SymbolId>,
}

impl Signature {
    /// The most values, tuples and their items included, that a function takes.
    pub const MAX_VALUES: usize = 1024;
    /// The most symbolic integers in a signature.
    pub const MAX_SYMBOLS: usize = 4096;
    /// The most modes of a tensor.
    pub const MAX_RANK: usize = 32;
    /// The deepest nesting of tuples.
    pub const MAX_DEPTH: usize = 16;
    /// The longest name of an argument, symbol or function, in bytes.
    pub const MAX_NAME: usize = 256;

    /// The signature of a function that takes these arguments and returns nothing.
    pub fn new<N: Into<String>>(
        arguments: impl IntoIterator<Item = (N, ArgumentSpec)>,
    ) -> Result<Self, SignatureError> {
        let mut numbering = Numbering::default();
        let arguments =
            arguments.into_iter().map(|(name, spec)| match numbering.argument(&spec, 0) {
                Ok(spec) => Ok(Argument { name: name.into(), spec, default: None }),
                Err(problem) => Err(SignatureError::Argument { argument: name.into(), problem }),
            });
        let arguments = arguments.try_collect()?;
        Unchecked { symbols: numbering.symbols, arguments, result: None }.try_into()
    }

    /// Declares that the function returns one scalar of type `result`.
    #[must_use]
    pub fn returning(self, result: DType) -> Self {
        Signature { result: Some(result), ..self }
    }

    /// Sets each argument's default to what `default` returns for its name.
    #[must_use]
    pub fn with_defaults(mut self, mut default: impl FnMut(&str) -> Option<Literal>) -> Self {
        self.arguments.iter_mut().for_each(|it| it.default = default(&it.name));
        self
    }

    /// Moves each tensor and pointer to the device that `place` returns for its path and device.
    #[must_use]
    pub fn with_devices(mut self, mut place: impl FnMut(&str, DeviceKind) -> DeviceKind) -> Self {
        let mut work: Vec<_> =
            self.arguments.iter_mut().map(|it| (it.name.clone(), &mut it.spec)).collect();
        while let Some((path, spec)) = work.pop() {
            match spec {
                ArgumentSpec::Tensor(TensorSpec { device, .. })
                | ArgumentSpec::Pointer(PointerSpec { device, .. }) => {
                    *device = place(&path, *device);
                }
                ArgumentSpec::Tuple(items) => {
                    let paths = (0..).map(|position: usize| format!("{path}[{position}]"));
                    work.extend(paths.zip(items));
                }
                _ => {}
            }
        }
        self
    }

    /// The arguments in order, those that the caller does not pass included.
    pub fn arguments(&self) -> &[Argument] {
        &self.arguments
    }

    /// The arguments for which the caller passes a value.
    pub fn passed(&self) -> impl Iterator<Item = &Argument> {
        self.arguments.iter().filter(|argument| argument.spec.is_passed())
    }

    /// The symbolic integers, in order of first use.
    pub fn symbols(&self) -> &[Symbol] {
        &self.symbols
    }

    /// The type of the scalar that the function returns, if it returns one.
    pub fn result(&self) -> Option<DType> {
        self.result
    }

    /// The parameters that the host function's IR must have, in order:
    ///
    /// 1. one for each symbol, at [`SymbolId::index`];
    /// 2. one for each tensor, pointer, scalar and explicit stream, in the order of the
    ///    arguments, depth first through tuples;
    /// 3. the environment's stream, always.
    pub fn parameters(&self) -> Vec<Parameter> {
        let leaves = self.leaves();
        let tensors = leaves.iter().filter_map(|leaf| leaf.spec.as_tensor());
        let extents: FxHashSet<_> = tensors.flat_map(TensorSpec::extent_symbols).copied().collect();
        let symbols = (0..).zip(&self.symbols).map(|(index, symbol)| {
            let (min, max) = symbol.width.dtype().range();
            let (min, max) =
                (if extents.contains(&SymbolId(index)) { 0 } else { min as i64 }, max as i64);
            let kind = ParameterKind::Symbol { divisibility: symbol.divisibility, min, max };
            Parameter { name: symbol.name.clone(), dtype: symbol.width.dtype(), kind }
        });
        let values = leaves.into_iter().filter_map(|leaf| {
            let (dtype, kind) = leaf.spec.parameter()?;
            Some(Parameter { name: leaf.path, dtype, kind })
        });
        let stream = Parameter {
            name: "environment_stream".to_owned(),
            dtype: ADDRESS,
            kind: ParameterKind::EnvironmentStream,
        };
        symbols.chain(values).chain([stream]).collect()
    }

    /// Every argument that is not a tuple, depth first.
    pub fn leaves(&self) -> Vec<Leaf<'_>> {
        fn visit<'a>(path: String, spec: &'a ArgumentSpec<SymbolId>, out: &mut Vec<Leaf<'a>>) {
            match spec {
                ArgumentSpec::Tuple(items) => {
                    for (position, item) in items.iter().enumerate() {
                        visit(format!("{path}[{position}]"), item, out);
                    }
                }
                _ => out.push(Leaf { path, spec }),
            }
        }
        let mut leaves = Vec::new();
        for argument in &self.arguments {
            visit(argument.name.clone(), &argument.spec, &mut leaves);
        }
        leaves
    }
}

impl<S> ArgumentSpec<S> {
    /// The type and kind of the IR parameter that this argument has to itself, if it has one.
    pub fn parameter(&self) -> Option<(DType, ParameterKind)> {
        match *self {
            Self::Tensor(TensorSpec { alignment, .. })
            | Self::Pointer(PointerSpec { alignment, .. }) => {
                Some((ADDRESS, ParameterKind::Address { alignment }))
            }
            Self::Scalar(dtype) => Some((dtype, ParameterKind::Scalar)),
            Self::Stream(StreamSpec::Explicit) => Some((ADDRESS, ParameterKind::Stream)),
            _ => None,
        }
    }
}

/// Replaces each [`SymInt`] by the number of its first use.
#[derive(Default)]
struct Numbering {
    /// Each symbol so far and its number, by its identity.
    seen: FxHashMap<u64, (SymInt, SymbolId)>,
    symbols: Vec<Symbol>,
}

impl Numbering {
    fn symbol(&mut self, symbol: SymInt) -> Result<SymbolId, String> {
        let (first, id) = *self.seen.entry(symbol.identity).or_insert_with(|| {
            let (index, SymInt { name, divisibility, width, .. }) = (self.symbols.len(), symbol);
            let name = name.map_or_else(|| format!("s{index}"), str::to_owned);
            self.symbols.push(Symbol { name, divisibility, width });
            (symbol, SymbolId(index as u32))
        });
        let conflict = "one symbolic integer is used with two different names, widths or \
                        divisibilities; set them before sharing it";
        if first == symbol { Ok(id) } else { Err(conflict.to_owned()) }
    }

    fn tensor(&mut self, tensor: &TensorSpec) -> Result<TensorSpec<SymbolId>, String> {
        let shape = tensor.shape.iter().map(|extent| match *extent {
            Extent::Static(extent) => Ok(Extent::Static(extent)),
            Extent::Symbol(symbol) => self.symbol(symbol).map(Extent::Symbol),
        });
        let shape = shape.try_collect()?;
        let strides = tensor.strides.iter().map(|stride| match stride {
            Stride::Static(stride) => Ok(Stride::Static(*stride)),
            Stride::Symbol(symbol) => self.symbol(*symbol).map(Stride::Symbol),
            Stride::Product { factor, symbols } => {
                let symbols = symbols.iter().map(|&symbol| self.symbol(symbol));
                Ok(Stride::Product { factor: *factor, symbols: symbols.try_collect()? })
            }
        });
        let strides = strides.collect::<Result<_, String>>()?;
        let &TensorSpec { dtype, alignment, device, .. } = tensor;
        Ok(TensorSpec { dtype, shape, strides, alignment, device })
    }

    fn argument(
        &mut self,
        spec: &ArgumentSpec,
        depth: usize,
    ) -> Result<ArgumentSpec<SymbolId>, String> {
        Ok(match spec {
            ArgumentSpec::Tensor(tensor) => ArgumentSpec::Tensor(self.tensor(tensor)?),
            ArgumentSpec::Pointer(pointer) => ArgumentSpec::Pointer(*pointer),
            ArgumentSpec::Scalar(dtype) => ArgumentSpec::Scalar(*dtype),
            ArgumentSpec::Symbol(symbol) => ArgumentSpec::Symbol(self.symbol(*symbol)?),
            ArgumentSpec::Stream(stream) => ArgumentSpec::Stream(*stream),
            ArgumentSpec::None => ArgumentSpec::None,
            ArgumentSpec::Constant(value) => ArgumentSpec::Constant(*value),
            ArgumentSpec::Tuple(_) if depth == Signature::MAX_DEPTH => {
                return Err(validate::too_deep());
            }
            ArgumentSpec::Tuple(items) => {
                let items = items.iter().map(|item| self.argument(item, depth + 1));
                ArgumentSpec::Tuple(items.try_collect()?)
            }
        })
    }
}
