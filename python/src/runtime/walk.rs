//! The walk over the arguments of a call, and over the items of its tuples.
//!
//! An [`Expectation`] gives each value's [`ArgumentKind`], and a [`Visitor`] makes use of that:
//!
//! | Purpose | Expectation | Visitor |
//! |---|---|---|
//! | compiling | the annotation's `Hint` | `Describer`, which gives the signature |
//! | a direct call | the annotation's `Hint` | `Call`, which gives the cache's key and a `Frame` |
//! | a call of a compiled function | its `ParameterType` | `Frame` |

use ferrocute::Signature;
use pyo3::prelude::*;

use super::argument::{ArgumentKind, Parts, RealTensor};
use super::dlpack::Producer;
use crate::traced::Object;

/// What is known of an argument before its value is looked at.
pub(super) trait Expectation {
    /// Whether it is worth asking if the object is another library's tensor, which is one here too.
    fn may_be_foreign_tensor(&self, object: &Object<'_>) -> bool;

    /// The kind of a value, or the reason why it cannot be passed here.
    fn classify<'py>(&self, object: &Object<'py>) -> PyResult<ArgumentKind<'py>>;

    /// What is expected of each item of a tuple that [`Expectation::classify`] has accepted.
    fn items<'a>(&'a self, parts: &'a Parts<'_>) -> impl Iterator<Item = &'a Self>;
}

/// Makes something of each value, and of a tuple after its items.
pub(super) trait Visitor<'py> {
    type Output;

    /// The output for a value. For a tuple, `items` has the outputs of its items.
    fn visit(
        &mut self,
        object: &Object<'py>,
        kind: ArgumentKind<'py>,
        items: Vec<Self::Output>,
    ) -> PyResult<Self::Output>;

    /// A shortcut for another library's tensor, the commonest argument. Its description is large,
    /// and making a [`ArgumentKind`] of it copies that several times.
    fn visit_tensor(
        &mut self,
        object: &Object<'py>,
        tensor: RealTensor<'py>,
    ) -> PyResult<Self::Output> {
        self.visit(object, ArgumentKind::Tensor(tensor), Vec::new())
    }
}

/// One pass over the arguments of a call, which keeps to the limits of a signature.
#[derive(Default)]
pub(super) struct Walker<V> {
    pub visitor: V,
    values: usize,
    depth: usize,
}

impl<'py, V: Visitor<'py>> Walker<V> {
    /// Visits one argument.
    #[inline]
    pub fn walk(
        &mut self,
        object: &Object<'py>,
        expected: &impl Expectation,
    ) -> PyResult<V::Output> {
        let limit = Signature::MAX_VALUES;
        self.values += 1;
        require!(self.values <= limit, PyValueError, "a function takes at most {limit} values");
        if expected.may_be_foreign_tensor(object)
            && let Some(producer) = Producer::known(object)
            && producer.is_foreign
        {
            return self.visitor.visit_tensor(object, RealTensor::read(producer, object)?);
        }
        self.walk_any(object, expected)
    }

    #[inline(never)]
    fn walk_any(
        &mut self,
        object: &Object<'py>,
        expected: &impl Expectation,
    ) -> PyResult<V::Output> {
        let (kind, mut items) = (expected.classify(object)?, Vec::new());
        if let ArgumentKind::Tuple(parts) = &kind {
            let limit = Signature::MAX_DEPTH;
            require!(self.depth < limit, PyValueError, "it is nested more than {limit} deep");
            self.depth += 1;
            items.reserve_exact(parts.items.len());
            for (item, expected) in parts.items.iter().zip(expected.items(parts)) {
                items.push(self.walk(&item, expected)?);
            }
            self.depth -= 1;
        }
        self.visitor.visit(object, kind, items)
    }
}
