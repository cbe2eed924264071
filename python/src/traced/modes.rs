//! Picking and regrouping the modes of tuples, layouts and tensors alike.

use ferrocute::algebra::{self, Tree};
use ferrocute::{Int, IntTuple, Layout, LayoutLike, OrFail, ensure};
use pyo3::intern;
use pyo3::prelude::*;

use super::convert::{Slice, items};
use super::layout::{PyBasis, as_layout};
use super::{FromPython, Object, OrRaise, PyNumeric, PyPointer, PyVector, ToPython};

/// Nested tuples of anything.
type Nested<'py> = Tree<Object<'py>>;

/// Applies an operation to a layout or tensor, or its counterpart to a tuple.
fn rearrange<'py>(
    input: &Object<'py>,
    of_layout: impl FnOnce(&Layout) -> algebra::Result<Layout>,
    of_tuple: impl FnOnce(&Nested<'py>) -> algebra::Result<Nested<'py>>,
) -> Object<'py> {
    match as_layout(input) {
        Some(target) => target.transform(of_layout).into_python(input.py()),
        None => of_tuple(&Nested::from_python(input)).or_fail().into_python(input.py()),
    }
}

/// The shape of whatever has one. In a tuple, each layout stands for its shape.
fn shape_of<'py>(object: &Object<'py>) -> Nested<'py> {
    fn expand<'py>(nested: &Nested<'py>) -> Nested<'py> {
        match nested {
            Tree::Tuple(modes) => Tree::tuple(modes.iter().map(expand)),
            Tree::Leaf(leaf) if leaf.is_instance_of::<pyo3::types::PyInt>() => nested.clone(),
            Tree::Leaf(leaf) => match leaf.getattr_opt(intern!(leaf.py(), "shape")).or_raise() {
                Some(shape) => Nested::from_python(&shape),
                None => nested.clone(),
            },
        }
    }
    expand(&Nested::from_python(object))
}

fn add_modes<'py>(
    input: &Object<'py>,
    mode: &Object<'py>,
    rank: Option<usize>,
    is_in_front: bool,
) -> Object<'py> {
    let wanted = |now: usize| {
        ensure!(
            rank.is_none_or(|rank| rank >= now),
            Layout,
            "{input} has a rank above that wanted"
        );
        rank.unwrap_or(now + 1)
    };
    rearrange(
        input,
        |layout| match is_in_front {
            true => layout.prepend_to_rank(&Layout::from_python(mode), wanted(layout.rank())),
            false => layout.append_to_rank(&Layout::from_python(mode), wanted(layout.rank())),
        },
        |tuple| match is_in_front {
            true => tuple.prepend_to_rank(Nested::from_python(mode), wanted(tuple.rank())),
            false => tuple.append_to_rank(Nested::from_python(mode), wanted(tuple.rank())),
        },
    )
}

/// The mode of size 1 that pads a layout or a tuple.
fn unit<'py>(padded: &Object<'py>) -> Object<'py> {
    match as_layout(padded) {
        Some(_) => Layout::unit().into_python(padded.py()),
        None => 1_i64.into_python(padded.py()),
    }
}

/// A position among some modes, counted from the end if it is negative.
fn position(index: i64, rank: usize) -> usize {
    usize::try_from(ferrocute::tensor_ssa::from_end(index, rank)).unwrap_or(usize::MAX)
}

fn is_static_leaf(leaf: &Object<'_>) -> bool {
    match as_layout(leaf) {
        Some(LayoutLike::Tensor(_)) => false,
        Some(_) => super::composed::is_static(&ferrocute::Inner::from_python(leaf)),
        None if leaf.is_instance_of::<PyBasis>() => {
            is_static_leaf(&leaf.getattr("value").or_raise())
        }
        None => {
            !leaf.is_instance_of::<PyNumeric>()
                && !leaf.is_instance_of::<PyPointer>()
                && !leaf.is_instance_of::<PyVector>()
        }
    }
}

functions! { register, py;
    /// The number of elements of a shape, layout or tensor, or of its mode at a path. For a tiled
    /// copy or MMA, the number of threads.
    fn size(a: Object<'py>; mode: Vec<usize> = vec![]) {
        if let Some(target) = as_layout(&a) {
            target.layout().get(&mode).or_fail().size()
        } else if items(&a).is_none() && let Some(threads) = a.getattr_opt("size").or_raise() {
            Int::from_python(&threads)
        } else {
            let shape: IntTuple = shape_of(&a).get(&mode).or_fail().map(Int::from_python);
            shape.product().or_fail()
        }
    }

    /// The number of top-level modes, of the whole or of the mode at a path.
    fn rank(a: Object<'py>; mode: Vec<usize> = vec![]) { shape_of(&a).get(&mode).or_fail().rank() }

    /// The levels of nesting: 0 for an integer.
    fn depth(a: Object<'py>) { shape_of(&a).depth() }

    /// The shape of a layout, tensor or tiler, or of one of its modes.
    fn shape(input: Object<'py>; mode: Vec<usize> = vec![]) {
        shape_of(&input).get(&mode).or_fail().clone()
    }

    /// The mode at a path of indices, outermost first.
    fn get(input: Object<'py>, mode: Vec<usize>) {
        rearrange(&input, |layout| layout.get(&mode), |tuple| tuple.get(&mode).cloned())
    }

    /// The listed top-level modes, in that order.
    fn select(input: Object<'py>, mode: Vec<i64>) {
        let modes = |rank| mode.iter().map(|&it| position(it, rank)).collect::<Vec<_>>();
        rearrange(&input, |it| it.select(&modes(it.rank())), |it| it.select(&modes(it.rank())))
    }

    /// Nests the modes from `begin` up to `end` into one.
    fn group_modes(input: Object<'py>, begin: i64; end: Option<i64> = None) {
        let range =
            |rank| position(begin, rank)..end.map_or(rank, |it| position(it, rank).min(rank));
        rearrange(
            &input,
            |it| it.group_modes(range(it.rank())),
            |it| it.group_modes(range(it.rank())),
        )
    }

    /// The modes where the coordinate has `None`, at the position that it gives to the others.
    fn slice_(src: Object<'py>, coord: Slice) {
        match as_layout(&src) {
            Some(LayoutLike::Plain(layout)) => layout.slice(coord).or_fail().into_python(py),
            Some(target) => target.part(|layout| layout.slice_and_offset(coord)).into_python(py),
            None => Nested::from_python(&src).slice(&coord).or_fail().into_python(py),
        }
    }

    /// The modes where `dicer` is not `None`.
    fn dice(src: Object<'py>, dicer: Slice) {
        rearrange(&src, |layout| layout.dice(&dicer), |tuple| tuple.dice(&dicer))
    }

    /// Removes all nesting, and keeps the leaves in order.
    fn flatten(a: Object<'py>) { rearrange(&a, |it| Ok(it.flatten()), |it| Ok(it.flatten())) }

    /// Adds a mode at the end, or as many as reach a rank.
    fn append(input: Object<'py>, elem: Object<'py>; up_to_rank: Option<usize> = None) {
        add_modes(&input, &elem, up_to_rank, false)
    }

    /// Adds a mode in front, or as many as reach a rank.
    fn prepend(input: Object<'py>, elem: Object<'py>; up_to_rank: Option<usize> = None) {
        add_modes(&input, &elem, up_to_rank, true)
    }

    /// Adds a mode of size 1 at the end, or as many as reach a rank.
    fn append_ones(t: Object<'py>; up_to_rank: Option<usize> = None) {
        add_modes(&t, &unit(&t), up_to_rank, false)
    }

    /// Adds a mode of size 1 in front, or as many as reach a rank.
    fn prepend_ones(t: Object<'py>; up_to_rank: Option<usize> = None) {
        add_modes(&t, &unit(&t), up_to_rank, true)
    }

    /// The nesting of `target`, with `x` at every leaf.
    fn repeat_like(x: Object<'py>, target: Nested<'py>) { target.repeat_like(x) }

    /// Gives the leaves of a sequence the nesting of `profile`.
    fn unflatten(sequence: Nested<'py>, profile: Nested<'py>) {
        sequence.unflatten(&profile).or_fail()
    }

    /// Whether the two have the same nesting.
    fn is_congruent(a: Object<'py>, b: Object<'py>) { shape_of(&a).congruent(&shape_of(&b)) }

    /// Whether `b` has the nesting of `a`, with anything in place of each leaf.
    fn is_weakly_congruent(a: Object<'py>, b: Object<'py>) {
        shape_of(&a).weakly_congruent(&shape_of(&b))
    }

    /// Whether all of it is known while tracing. An instance of a numeric type never counts.
    fn is_static(x: Nested<'py>) { x.leaves().all(is_static_leaf) }

    /// A nested tuple in CuTe's notation.
    fn pretty_str(arg: Nested<'py>) {
        arg.map(|leaf| if leaf.is_none() { "_".into() } else { leaf.to_string() }).to_string()
    }
}
