//! Atomics, and loads and stores with a memory order or a cache operator.

use ferrocute::gpu::{MemoryScope, MemorySemantics, Order, PtxType};
use ferrocute::promotion::{assign, scalar};
use ferrocute::{Arithmetic, DType, Elements, Number, Pointer, Scalar, Tensor, Vector};
use ferrocute::{refuse, row_major};
use pyo3::prelude::*;

use super::hints::Qualifiers;
use super::{FromPython, Object};

impl<'py> FromPython<'py> for Order {
    fn from_python(object: &Object<'py>) -> Self {
        match &*String::from_python(object).to_lowercase() {
            "relaxed" => Order::Relaxed,
            "acquire" => Order::Acquire,
            "release" => Order::Release,
            "acq_rel" => Order::AcquireRelease,
            other => refuse!(Unsupported, "the memory order `{other}` is not supported"),
        }
    }
}

impl<'py> FromPython<'py> for MemoryScope {
    fn from_python(object: &Object<'py>) -> Self {
        match &*String::from_python(object).to_lowercase() {
            "cta" => MemoryScope::Block,
            "cluster" => MemoryScope::Cluster,
            "gpu" => MemoryScope::Device,
            "sys" => MemoryScope::System,
            other => refuse!(Unsupported, "the memory scope `{other}` is not supported"),
        }
    }
}

/// A pointer, and a value for it. A typed value gives the pointer its type, as an atomic on a
/// float's bits or through a pointer to bytes needs, unless it widens into the pointer's elements.
fn typed(target: Pointer, value: Number) -> (Pointer, Scalar) {
    let dtype = target.dtype();
    let widens = |from: DType| match (from.is_float(), dtype.is_float()) {
        (true, true) => from.bits() <= dtype.bits(),
        (false, false) => from.bits() < dtype.bits(),
        _ => false,
    };
    match value {
        Number::Scalar(it) if !widens(it.dtype()) => (target.cast(it.dtype()), it),
        _ => (target, assign(value, dtype)),
    }
}

/// An atomic on one element, or on as many in a row as a tensor value has.
fn combine(
    semantics: MemorySemantics,
    op: Arithmetic,
    target: Pointer,
    values: Elements,
) -> Elements {
    let one = |target: Pointer, value: Number| {
        let (target, value) = typed(target, value);
        semantics.atomic(op, target, value)
    };
    match values {
        Elements::All(value) => one(target, value).into(),
        Elements::Each(values) => {
            let each = values.storage();
            let target = each.first().map_or(target, |&first| typed(target, first.into()).0);
            let old = |index: usize| one(target + index as i64, each[index].into());
            match values.is_row_major() {
                true => Vector::from_row_major(&values.extents(), old).into(),
                false => Vector::from_fn(values.shape(), old).into(),
            }
        }
    }
}

/// Loads a number, or a row-major vector of `count`.
pub(super) fn load(qualifiers: Qualifiers, source: Pointer, count: Option<usize>) -> Elements {
    let Qualifiers { access, hints } = qualifiers;
    let values = match access {
        Some(access) => access.load_with(hints, source, count.unwrap_or(1)),
        None => Tensor::new(source, row_major([count.unwrap_or(1)])).load_with(hints),
    };
    if count.is_some() { values.to_row_major().into() } else { values.at(0).into() }
}

/// Stores a row of elements of the pointer's type.
pub(super) fn store(Qualifiers { access, hints }: Qualifiers, target: Pointer, values: Vector) {
    match access {
        Some(access) => access.store_with(hints, target, values),
        None => Tensor::new(target, row_major(values.shape())).store_with(hints, values),
    }
}

/// A number or a vector, as the row that it is in memory.
fn row(values: Elements) -> Vector {
    match values {
        Elements::All(number) => Vector::full([1], scalar(number)),
        Elements::Each(vector) => {
            let storage = vector.storage();
            Vector::from_fn([storage.len()], |index| storage[index])
        }
    }
}

fn reduce(semantics: MemorySemantics, name: &str, target: Pointer, values: Vector) {
    let count = match &*name.to_lowercase() {
        "inc" => MemorySemantics::increment,
        "dec" => MemorySemantics::decrement,
        _ => {
            let op = reduction(name, values.at(0)).0;
            let values = values.map(|value| reduction(name, value).1);
            return semantics.reduce(op, target.cast(values.dtype()), values);
        }
    };
    for (index, bound) in values.elements().iter().enumerate() {
        count(semantics, target.cast(DType::U32) + index as i64, bound.bit_cast(DType::U32));
    }
}

/// The operation that CuTe DSL calls so, and a value in the type that it needs.
pub(super) fn reduction(name: &str, value: Scalar) -> (Arithmetic, Scalar) {
    let unsigned = || value.bit_cast(value.dtype().unsigned());
    match &*name.to_lowercase() {
        "add" => (Arithmetic::Add, value),
        "min" => (Arithmetic::Min, value),
        "max" => (Arithmetic::Max, value),
        "umin" if value.dtype().is_integer() => (Arithmetic::Min, unsigned()),
        "umax" if value.dtype().is_integer() => (Arithmetic::Max, unsigned()),
        "and" => (Arithmetic::And, value),
        "or" => (Arithmetic::Or, value),
        "xor" => (Arithmetic::Xor, value),
        _ => refuse!(Unsupported, "the reduction `{name}` of {} is not supported", value.dtype()),
    }
}

macro_rules! atomics {
    ($($(#[doc = $doc:literal])+ $name:ident => $op:ident;)+) => {
        functions! { register_atomics, py; $(
            $(#[doc = $doc])+
            fn $name(
                ptr: Pointer, val: Elements;
                sem: Order = Order::Relaxed, scope: MemoryScope = MemoryScope::Device
            ) {
                combine(MemorySemantics { order: sem, reach: scope }, Arithmetic::$op, ptr, val)
            }
        )+}
    };
}

atomics! {
    /// Adds to an element atomically, and returns its old value.
    atomic_add => Add;
    /// Lowers an element to at most `val` atomically, and returns its old value.
    atomic_min => Min;
    /// Raises an element to at least `val` atomically, and returns its old value.
    atomic_max => Max;
    /// Applies `&` to an element atomically, and returns its old value.
    atomic_and => And;
    /// Applies `|` to an element atomically, and returns its old value.
    atomic_or => Or;
    /// Applies `^` to an element atomically, and returns its old value.
    atomic_xor => Xor;
}

functions! { register_others, py;
    /// Replaces an element atomically, and returns its old value.
    fn atomic_exch(
        ptr: Pointer, val: Number;
        sem: Order = Order::Relaxed, scope: MemoryScope = MemoryScope::Device
    ) {
        let (target, value) = typed(ptr, val);
        MemorySemantics { order: sem, reach: scope }.exchange(target, value)
    }

    /// Replaces an element atomically if it equals `cmp`, and returns its old value.
    fn atomic_cas(
        ptr: Pointer, cmp: Number, val: Number;
        sem: Order = Order::Relaxed, scope: MemoryScope = MemoryScope::Device
    ) {
        let (target, value) = typed(ptr, val);
        let expected = assign(cmp, value.dtype());
        MemorySemantics { order: sem, reach: scope }.compare_and_swap(target, expected, value)
    }

    /// Combines a number or a vector into memory by "add", "min", "max", "and", "or", "xor", "inc"
    /// or "dec", each element atomically.
    fn _reduce(
        ptr: Pointer, val: Elements, op: String;
        sem: Order = Order::Relaxed, scope: MemoryScope = MemoryScope::Device
    ) {
        reduce(MemorySemantics { order: sem, reach: scope }, &op, ptr, row(val))
    }

    /// Reads a number or a vector of a type.
    fn _load(ptr: Pointer, dtype: PtxType, qualifiers: Qualifiers) {
        load(qualifiers, ptr.cast(dtype.dtype), dtype.lanes)
    }

    /// Writes a number or a vector, in its own type.
    fn _store(ptr: Pointer, val: Elements, qualifiers: Qualifiers) {
        let values = row(val);
        store(qualifiers, ptr.cast(values.dtype()), values)
    }
}

exports! { register; parts: register_atomics, register_others; }
