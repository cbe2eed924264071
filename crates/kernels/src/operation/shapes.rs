//! Validates an operation's tensors against its parameters, and gives the shapes of its outputs.
//!
//! One routine serves real arrays, the symbolic shapes of PyTorch and JAX, and traced tensors,
//! for which it emits checks into the host code.

use std::fmt::Display;
use std::iter::zip;
use std::ops::Range;

use ferrocute::prelude::*;
use ferrocute::{Code, Diagnostic};
use smallvec::SmallVec;

use super::{Dimension, Elements, Leading, Operation, Parameter};

/// The extents or the strides of an array.
pub type Extents<E = i64> = SmallVec<[E; 4]>;

/// An extent, which may be symbolic.
pub trait Extent: Clone + Display {
    /// Whether it is a kernel's tensor's, which has exactly the modes that its parameter declares.
    const IS_TRACED: bool = false;

    /// Its value, unless it is symbolic.
    fn as_static(&self) -> Option<i64>;

    /// Whether it is known to be 1.
    fn is_one(&self) -> bool {
        self.as_static() == Some(1)
    }

    /// Whether it may equal another. If that is checked later, `message` gives the error for then,
    /// with a `{}` for each extent.
    fn may_equal(&self, other: &Self, message: impl FnOnce() -> String) -> bool;
}

impl Extent for i64 {
    fn as_static(&self) -> Option<i64> {
        Some(*self)
    }

    fn may_equal(&self, other: &Self, _: impl FnOnce() -> String) -> bool {
        self == other
    }
}

impl Extent for Int {
    const IS_TRACED: bool = true;

    fn as_static(&self) -> Option<i64> {
        Int::as_static(*self)
    }

    fn may_equal(&self, other: &Self, message: impl FnOnce() -> String) -> bool {
        require(self.equal(*other), &message(), &[*self, *other]);
        true
    }
}

/// Where a dimension gets its extent.
#[derive(Clone, Debug)]
pub(super) struct Binding {
    pub symbol: &'static str,
    /// A parameter's index and some dimensions of its array, unless the operator chose the extent.
    pub source: Option<(usize, Range<usize>)>,
    /// The extent, unless it is symbolic.
    pub extent: Option<i64>,
}

/// The extents that a call's tensors give to the operation's dimensions.
#[derive(Clone, Debug, Default)]
pub struct Dimensions(pub(super) SmallVec<[Binding; 6]>);

impl Dimensions {
    pub(super) fn find(&self, symbol: &str) -> Option<&Binding> {
        self.0.iter().find(|it| it.symbol == symbol)
    }

    /// Whether an output is a single number, because no input has any of its dimensions.
    pub fn is_scalar(&self, output: &Parameter) -> bool {
        output.shape.iter().all(|it| self.find(it.symbol).is_none())
    }

    /// The shape of an output's array, given each input's by the index of its parameter. `constant`
    /// makes the extent of a dimension that no input has, which is 1 unless the operator chose it.
    pub fn shape<'a, E: Clone + 'a>(
        &self,
        output: &Parameter,
        shape_of: impl Fn(usize) -> &'a [E],
        constant: impl Fn(i64) -> E,
    ) -> Extents<E> {
        let mut shape = Extents::new();
        for binding in output.shape.iter().map(|it| self.find(it.symbol)) {
            match binding.and_then(|it| it.source.clone()) {
                Some((index, axes)) => shape.extend(shape_of(index)[axes].iter().cloned()),
                None => shape.push(constant(binding.and_then(|it| it.extent).unwrap_or(1))),
            }
        }
        shape
    }
}

impl Operation {
    /// Checks the dtypes and shapes of the tensors, which `tensor` gives by the index of each one's
    /// parameter.
    pub fn validate<'a, E: Extent + 'a>(
        &self,
        tensor: impl Fn(usize) -> Option<(DType, &'a [E])>,
    ) -> Result<Dimensions, Diagnostic> {
        let name_of = |it: &Parameter| if E::IS_TRACED { it.name } else { it.label };
        let mut dimensions = Dimensions::default();
        for (index, parameter) in self.parameters.iter().enumerate() {
            let Some((dtype, shape)) = tensor(index) else { continue };
            let name = name_of(parameter);
            let wrong_type = |message| Err(Diagnostic::new(Code::Type, message));
            match parameter.elements {
                Elements::Where(words, test) if !test(dtype) => {
                    return wrong_type(format!("`{name}` must hold {words}, not {dtype}"));
                }
                Elements::Like(model)
                    if let Some((wanted, _)) = tensor(self.index_of(model))
                        && wanted != dtype =>
                {
                    return wrong_type(format!("`{model}` has {wanted}, but `{name}` has {dtype}"));
                }
                _ => {}
            }

            let wrong_shape = |problem: String| {
                let symbols = Vec::from_iter(parameter.shape.iter().map(|it| it.symbol)).join(", ");
                let message = format!("`{name}` must have shape ({symbols}), but {problem}");
                Diagnostic::new(Code::Layout, message)
            };
            let leading = if E::IS_TRACED { Leading::Single } else { parameter.leading };
            let count = match (leading, (shape.len() + 1).checked_sub(parameter.shape.len())) {
                (Leading::Merged, Some(count))
                | (Leading::Broadcast, Some(count @ 0))
                | (_, Some(count @ 1)) => count,
                _ => return Err(wrong_shape(format!("has rank {}", shape.len()))),
            };
            for (mode, &Dimension { symbol, plural }) in parameter.shape.iter().enumerate() {
                let axes = if mode == 0 { 0..count } else { count + mode - 1..count + mode };
                let own = &shape[axes.clone()];
                let extent =
                    own.iter().try_fold(1, |all: i64, it| all.checked_mul(it.as_static()?));
                let binding = Binding { symbol, source: Some((index, axes)), extent };
                let Some(earlier) = dimensions.0.iter_mut().find(|it| it.symbol == symbol) else {
                    dimensions.0.push(binding);
                    continue;
                };
                let (other, axes) = earlier.source.clone().expect("a tensor has bound it");
                let wanted = &tensor(other).expect("that tensor is given").1[axes];
                if mode == 0 && leading == Leading::Broadcast && parameter.is_in_operator {
                    if wanted.iter().all(E::is_one) && !own.is_empty() {
                        *earlier = binding;
                        continue;
                    } else if own.iter().all(E::is_one) {
                        continue;
                    }
                }
                let differ = |own: &str, wanted: &str| {
                    let other = name_of(&self.parameters[other]);
                    format!("the {plural} differ: `{name}` has {own}, and `{other}` has {wanted}")
                };
                let message = || wrong_shape(differ("{}", "{}")).message;
                let may_equal = |(x, y): (&E, _)| x.may_equal(y, message);
                if own.len() != wanted.len() || !zip(own, wanted).all(may_equal) {
                    return Err(wrong_shape(differ(&text(own), &text(wanted))));
                }
            }
        }
        Ok(dimensions)
    }

    /// Validates traced tensors, in host code. There is an item for each tensor parameter, in
    /// order.
    pub(crate) fn check(&self, tensors: &[Option<Tensor>]) {
        let mut tensors = tensors.iter().copied();
        let shapes = Vec::from_iter(self.parameters.iter().map(|parameter| {
            let tensor = parameter.kind.is_tensor().then(|| tensors.next()).flatten().flatten()?;
            Some((tensor.dtype(), Vec::from_iter((0..tensor.rank()).map(|it| tensor.extent(it)))))
        }));
        self.validate(|index| shapes[index].as_ref().map(|it| (it.0, &it.1[..]))).or_fail();
    }
}

fn text<E: Extent>(extents: &[E]) -> String {
    let joined = Vec::from_iter(extents.iter().map(E::to_string)).join(", ");
    if extents.len() == 1 { joined } else { format!("({joined})") }
}
