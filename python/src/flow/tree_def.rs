//! Splits the values that one place has on several paths into a common static structure, its tree
//! definition, and the leaves that differ at run time, as JAX does with a pytree.

use std::sync::Arc;

use ferrocute::control::{Leaf, Parts};
use ferrocute::promotion::{common_type, dtype_of, scalar};
use ferrocute::{DType, Number, Scalar};
use pyo3::basic::CompareOp;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyTuple, PyType};

use super::calls::note_lost_class;
use super::container::{Container, Id, Kind, factory, id_of, is_key};
use super::heap::Heap;
use super::object_kind::{Content, Owner, ask, can_change, object_kind, owner_of_class};
use super::uses;
use crate::traced::{Object, OrRaise, as_carry, is_ir_value, label_of};

/// How deep the values that differ between paths can nest.
const MAX_DEPTH: usize = 100;

/// The static structure of a value that is merged.
pub(super) enum TreeDef {
    /// This value on every path.
    Same(Py<PyAny>),
    /// A number of this type, or an exact integer, and whether it is an `ir.Value` on every path.
    Number(Option<DType>, bool),
    /// A value like this one. Each leaf that varies has the alignment that it keeps, or else 1.
    Native(Py<PyAny>, Vec<Option<u64>>),
    /// A tuple of the class of this one.
    Tuple(Py<PyAny>, Vec<TreeDef>),
    /// A container that is new, or is another one on each path: as the first path left it, the
    /// object of each path, whether all paths left it alike, and its entries.
    Group(Arc<Container>, Vec<Py<PyAny>>, bool, Vec<Item>),
    /// The group with this number, once more.
    Again(usize),
    /// No value; with the reason, if using it is a mistake.
    Absent(Option<String>),
    /// An attribute that only some paths have, or that cannot be merged, with the message for its use.
    Undefined(String),
}

/// An entry of a container.
pub(super) struct Item {
    pub(super) key: Option<Py<PyAny>>,
    pub(super) tree_def: TreeDef,
}

/// Why values cannot be merged, as the end of a sentence about their place.
type Conflict = String;

/// The containers as one path left them.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub(super) before: &'a Heap,
    pub(super) changes: &'a Heap,
}

impl<'a> View<'a> {
    pub(super) fn get(self, id: Id) -> Option<&'a Arc<Container>> {
        self.changes.get(id).or(self.before.get(id))
    }
}

/// Finds the [`TreeDef`] that the values of all paths have in common.
pub(super) struct Unifier<'a, 'py> {
    pub(super) py: Python<'py>,
    pub(super) views: &'a [View<'a>],
    /// Whether a value that all paths share must still be passed, as it may come from inside.
    pub(super) exports: bool,
    /// The objects of each group so far.
    pub(super) groups: Vec<Vec<Object<'py>>>,
    pub(super) depth: usize,
}

impl<'py> Unifier<'_, 'py> {
    pub(super) fn tree_def(&mut self, column: &[Object<'py>]) -> Result<TreeDef, Conflict> {
        let first = &column[0];
        let kept = || first.clone().unbind();
        let is_shared = || column[1..].iter().all(|other| is_equal(first, other));
        if is_plain_number(first) && is_shared() {
            return Ok(TreeDef::Same(kept()));
        }
        if let Some(numbers) = column.iter().map(as_number).collect::<Option<Vec<_>>>() {
            let stays = (!self.exports || is_static(numbers[0])) && is_shared();
            column.iter().filter(|it| !stays && is_of_subclass(it)).for_each(note_lost_class);
            return Ok(if stays {
                TreeDef::Same(kept())
            } else {
                TreeDef::Number(join_type(&numbers), column.iter().all(is_ir_value))
            });
        }
        let conflict = |other: &Object<'py>| {
            format!("is {} on one path and {} on another", describe(first), describe(other))
        };
        if let Some(other) = column.iter().find(|other| !other.get_type().is(first.get_type())) {
            return Err(conflict(other));
        }
        if let Some((text, leaves)) = parts(first) {
            let others: Vec<_> = column[1..].iter().filter_map(parts).collect();
            if let Some(index) = others.iter().position(|other| other.0 != text) {
                return Err(conflict(&column[index + 1]));
            }
            let modes = leaves.iter().enumerate().map(|(index, &leaf)| {
                let mut others = others.iter().map(|other| other.1[index]);
                let kept = others.clone().map(alignment).fold(alignment(leaf), u64::min);
                let varies = others.any(|other| !other.scalar().is_same(leaf.scalar()));
                (varies || self.exports).then_some(kept)
            });
            let modes: Vec<_> = modes.collect();
            let varies = modes.iter().any(Option::is_some);
            return Ok(if varies { TreeDef::Native(kept(), modes) } else { TreeDef::Same(kept()) });
        }
        if self.depth == MAX_DEPTH {
            return Err(format!("holds changes that nest more than {MAX_DEPTH} deep"));
        }
        self.depth += 1;
        let (object_kind, is_one) = (object_kind(first), column.iter().all(|it| it.is(first)));
        let tree_def = match object_kind.content {
            Content::Nothing | Content::Constant if is_one && !object_kind.is_opaque() => {
                self.group(column)
            }
            Content::Nothing if !object_kind.is_opaque() => self.group(column),
            // Only one part of an object is merged: its items, or its attributes.
            _ if column.iter().any(has_attributes) => match is_one {
                true => self.unchanged(first),
                false => Err(conflict(&column[1])),
            },
            Content::Tuple => self.tuple(column),
            Content::List | Content::Deque | Content::Dict | Content::OrderedDict => {
                match column.iter().find(|other| !is_configured_alike(first, other)) {
                    Some(other) => Err(conflict(other)),
                    None => self.group(column),
                }
            }
            _ if is_one => self.unchanged(first),
            _ => match column.iter().find(|other| !is_equal(first, other)) {
                Some(other) => Err(conflict(other)),
                None => Ok(TreeDef::Same(kept())),
            },
        };
        self.depth -= 1;
        tree_def
    }

    /// The tree definition of an object that all paths share and that cannot be merged. If it is new, they must
    /// have left it alike.
    fn unchanged(&self, object: &Object<'py>) -> Result<TreeDef, Conflict> {
        let is_alike = |id: Id| {
            let mut states = self.views.iter().filter_map(|view| view.get(id));
            states.next().is_none_or(|first| states.all(|it| it.holds_same(first)))
        };
        let is_settled = object_kind(object).is_opaque()
            || self.views[0].before.beyond(object).containers.iter().all(|it| is_alike(it.id));
        match is_settled {
            true => Ok(TreeDef::Same(object.clone().unbind())),
            false => Err(format!("is {} that each path leaves differently", describe(object))),
        }
    }

    fn tuple(&mut self, column: &[Object<'py>]) -> Result<TreeDef, Conflict> {
        let tuples: Vec<_> = column.iter().filter_map(|it| it.cast::<PyTuple>().ok()).collect();
        check_lengths(tuples.iter().map(|tuple| tuple.len()))?;
        let items = (0..tuples[0].len()).map(|index| {
            let column: Vec<_> = tuples.iter().map(|it| it.get_item(index).or_raise()).collect();
            self.tree_def(&column)
                .map_err(|conflict| format!("has an item {index} that {conflict}"))
        });
        let (items, first) = (items.collect::<Result<Vec<_>, _>>()?, column[0].clone().unbind());
        let is_same = items.iter().all(|item| matches!(item, TreeDef::Same(_)));
        Ok(if is_same { TreeDef::Same(first) } else { TreeDef::Tuple(first, items) })
    }

    fn group(&mut self, column: &[Object<'py>]) -> Result<TreeDef, Conflict> {
        let first = &column[0];
        if column.iter().all(|it| it.is(first)) && self.views[0].before.get(id_of(first)).is_some()
        {
            return Ok(TreeDef::Same(first.clone().unbind()));
        }
        let is_this = |group: &Vec<Object<'py>>| group.iter().zip(column).all(|(x, y)| x.is(y));
        if let Some(number) = self.groups.iter().position(is_this) {
            return Ok(TreeDef::Again(number));
        }
        let containers = self.views.iter().zip(column).map(|(view, it)| view.get(id_of(it)));
        let containers: Vec<_> = containers.collect::<Option<_>>().ok_or("cannot be followed")?;
        self.groups.push(column.to_vec());
        let items = self.items(&containers, None)?;
        let originals = column.iter().map(|it| it.clone().unbind()).collect();
        let is_alike = containers.iter().all(|it| it.holds_same(containers[0]));
        Ok(TreeDef::Group(containers[0].clone(), originals, is_alike, items))
    }

    /// The entries of one container of each path. `before` is what they all were at first.
    pub(super) fn items(
        &mut self,
        containers: &[&Arc<Container>],
        before: Option<&Container>,
    ) -> Result<Vec<Item>, Conflict> {
        let (py, first) = (self.py, containers[0]);
        let mut keys: Vec<_> = first.entries.iter().map(|(key, _)| key.as_ref()).collect();
        let is_listed = |keys: &[Option<&Py<PyAny>>], index: usize, key: &Py<PyAny>| {
            keys.get(index).copied().flatten().is_some_and(|it| is_key(py, it, key))
        };
        match first.kind {
            Kind::Set => return Err("is a collection that changes".into()),
            Kind::Global if containers.iter().any(|it| it.entries.is_empty()) => {
                return Err("is a global variable that only some paths define".into());
            }
            Kind::List | Kind::Deque | Kind::Dict | Kind::OrderedDict => {
                check_lengths(containers.iter().map(|it| it.entries.len()))?
            }
            _ => {}
        }
        for (index, (key, _)) in containers[1..].iter().flat_map(|it| it.entries.iter().enumerate())
        {
            let Some(key) = key.as_ref().filter(|key| !is_listed(&keys, index, key)) else {
                continue;
            };
            if first.kind.is_dict() {
                return Err("has other keys on one path than on another".into());
            }
            if !(0..keys.len()).any(|index| is_listed(&keys, index, key)) {
                keys.push(Some(key));
            }
        }
        let items = keys.into_iter().enumerate().map(|(index, key)| {
            let old = before.and_then(|before| before.get(py, key, index));
            let column = containers.iter().map(|it| it.get(py, key, index));
            let tree_def = match (column.collect::<Option<Vec<_>>>(), old) {
                (Some(column), Some(old)) if column.iter().all(|it| it.is(&old)) => {
                    TreeDef::Same(old.unbind())
                }
                (Some(column), _) if !column.iter().any(is_undefined) => {
                    self.entry(first, key, index, &column)?
                }
                _ => missing(py, containers, key),
            };
            Ok(Item { key: key.map(|key| key.clone_ref(py)), tree_def })
        });
        items.collect()
    }

    fn entry(
        &mut self,
        container: &Container,
        key: Option<&Py<PyAny>>,
        index: usize,
        column: &[Object<'py>],
    ) -> Result<TreeDef, Conflict> {
        let groups = self.groups.len();
        self.tree_def(column).or_else(|conflict| match (&container.kind, key) {
            (Kind::Local, _) => {
                self.groups.truncate(groups);
                Ok(TreeDef::Absent(Some(conflict)))
            }
            (Kind::Instance(_), Some(key)) if guard_attribute(container, key.bind(self.py)) => {
                self.groups.truncate(groups);
                Ok(TreeDef::Undefined(format!(
                    "the attribute `{key}` {conflict} through the run-time branch or loop at {}; \
                     only numbers, pointers and tensors can change at run time",
                    ferrocute::line()
                )))
            }
            (Kind::Global, _) => Err(conflict),
            (Kind::Item(..), Some(key)) => Err(format!("has an item {key} that {conflict}")),
            (Kind::Dict | Kind::OrderedDict, Some(key)) => {
                Err(format!("has an entry `{key}` that {conflict}"))
            }
            (_, Some(key)) => Err(format!("has an attribute `{key}` that {conflict}")),
            (_, None) => Err(format!("has an item {index} that {conflict}")),
        })
    }
}

/// The tree definition of an entry that some paths lack.
fn missing(py: Python<'_>, containers: &[&Arc<Container>], key: Option<&Py<PyAny>>) -> TreeDef {
    let container = containers[0];
    let mut values = containers.iter().filter_map(|it| it.get(py, key, 0));
    let key = key.map_or(container.name.bind(py), |key| key.bind(py));
    let mut is_cache = || {
        let found = (container.object.bind(py).get_type(), key).into_pyobject(py)?;
        Ok(ask("is_cached_attribute", &found)?.is_truthy()?
            && (owner_of_class(&found.get_item(0)?) == Owner::Runtime
                || !values.any(|it| can_change(&it)) && !uses::may_assign(key)?))
    };
    match container.kind {
        Kind::Local => return TreeDef::Absent(Some("has a value on only some paths".into())),
        Kind::Instance(_) if PyResult::or_raise(is_cache()) => return TreeDef::Absent(None),
        Kind::Instance(_) => _ = guard_attribute(container, key),
        _ => {}
    }
    TreeDef::Undefined(format!(
        "the attribute `{key}` has a value on only some paths through the run-time branch or loop \
         at {}",
        ferrocute::line()
    ))
}

/// Whether an object has attributes of its own.
fn has_attributes(object: &Object<'_>) -> bool {
    let read = |it| Container::read(object, Kind::Instance(it), object);
    object_kind(object).attributes.is_some_and(|attributes| !read(attributes).entries.is_empty())
}

/// Whether two collections of one class have the same greatest length, and the same defaults.
fn is_configured_alike(x: &Object<'_>, y: &Object<'_>) -> bool {
    let setting = |it: &Object<'_>| match object_kind(it).content {
        Content::Deque => it.getattr("maxlen").ok().and_then(|it| it.extract().ok()),
        Content::Dict => factory(it).map(|it| it.as_ptr() as usize),
        _ => None,
    };
    x.is(y) || setting(x) == setting(y)
}

/// Makes reading an instance's attribute an error while it has no value, if its class allows that.
fn guard_attribute(instance: &Container, name: &Object<'_>) -> bool {
    let (py, class) = (name.py(), instance.object.bind(name.py()).get_type());
    let markers = py.import("ferrocute._flow.markers").or_raise();
    markers.call_method1("guard_attribute", (class, name)).or_raise().is_truthy().or_raise()
}

pub(super) fn undefined_class(py: Python<'_>) -> Object<'_> {
    static CLASS: pyo3::sync::PyOnceLock<Py<PyAny>> = pyo3::sync::PyOnceLock::new();
    CLASS.import(py, "ferrocute._flow.markers", "Undefined").or_raise().clone()
}

fn is_undefined(value: &Object<'_>) -> bool {
    value.get_type().is(undefined_class(value.py()))
}

fn check_lengths(mut lengths: impl Iterator<Item = usize>) -> Result<(), Conflict> {
    let first = lengths.next().unwrap_or(0);
    match lengths.find(|&other| other != first) {
        Some(other) => Err(format!("has {first} items on one path and {other} on another")),
        None => Ok(()),
    }
}

fn describe(value: &Object<'_>) -> String {
    let object_kind = object_kind(value);
    let is_shown = object_kind.is_opaque() || object_kind.attributes.is_some_and(|it| it.is_enum);
    let text = is_shown.then(|| value.repr().ok()).flatten().map(|text| text.to_string());
    match text.filter(|text| text.len() <= 200) {
        Some(text) => text,
        None => format!("a {}", value.get_type().name().or_raise()),
    }
}

fn is_plain_number(value: &Object<'_>) -> bool {
    value.is_instance_of::<PyInt>() || value.is_instance_of::<PyFloat>()
}

/// Whether a value is of a subclass of `int` or `float` other than `bool`.
fn is_of_subclass(value: &Object<'_>) -> bool {
    is_plain_number(value)
        && !value.is_exact_instance_of::<PyInt>()
        && !value.is_exact_instance_of::<PyFloat>()
        && !value.is_instance_of::<PyBool>()
}

/// The number that an object is, unless its type is derived: those merge only with their own type. An
/// instance of a subclass of `int` or `float` counts if a run-time number can stand for it.
pub(super) fn as_number(object: &Object<'_>) -> Option<Number> {
    let acts_as_number = || ask("acts_as_number", object).and_then(|it| it.is_truthy()).or_raise();
    (!is_of_subclass(object) || acts_as_number()).then_some(())?;
    crate::traced::as_number(object).filter(|_| label_of(object) == 0)
}

/// A number's value as it is, with no operation added.
pub(super) fn stored(number: Number) -> Scalar {
    match number {
        Number::Int(int) => Leaf::Int(int).scalar(),
        _ => scalar(number),
    }
}

pub(super) fn is_static(number: Number) -> bool {
    stored(number).as_constant().is_some()
}

/// The type that numbers have after a merge; none if they stay exact integers.
fn join_type(numbers: &[Number]) -> Option<DType> {
    let is_exact = |number: &Number| matches!(number, Number::Int(_));
    let stays_exact = |number: &Number| is_exact(number) || dtype_of(*number) == DType::I32;
    (!numbers.iter().any(is_exact) || !numbers.iter().all(stays_exact))
        .then(|| common_type(numbers))
}

/// The static parts and the leaves of a native value.
pub(super) fn parts(value: &Object<'_>) -> Option<(String, Vec<Leaf>)> {
    let mut leaves = Vec::new();
    let text = Parts::map(&mut *as_carry(value)?, |leaf| *leaves.push_mut(leaf));
    Some((text, leaves))
}

fn alignment(leaf: Leaf) -> u64 {
    if let Leaf::Address(_, alignment) = leaf { alignment } else { 1 }
}

/// Whether one value can stand for the other.
pub(super) fn is_equal(x: &Object<'_>, y: &Object<'_>) -> bool {
    if x.is(y) || !x.get_type().is(y.get_type()) {
        return x.is(y);
    }
    if is_of_subclass(x) && (has_attributes(x) || has_attributes(y)) {
        return false;
    }
    if let (Ok(x), Ok(y)) = (x.cast::<PyFloat>(), y.cast::<PyFloat>()) {
        return x.value().to_bits() == y.value().to_bits();
    }
    if let (Some(x), Some(y)) = (parts(x), parts(y)) {
        return x.0 == y.0 && x.1.iter().zip(&y.1).all(|(x, y)| x.scalar().is_same(y.scalar()));
    }
    let answer = || x.rich_compare(y, CompareOp::Eq).ok()?.cast_into::<PyBool>().ok();
    let is_value = matches!(object_kind(x).content, Content::Constant | Content::Link)
        || object_kind(x).is_opaque();
    // Equal values can still be told apart, as `Decimal("1.0")` and `Decimal("1.00")` can.
    let is_shown_alike = || {
        let method = |class: Bound<'_, PyType>| class.getattr("__repr__").ok().map(Bound::unbind);
        let is_by_address = method(x.get_type())?.is(method(x.py().get_type::<PyAny>())?);
        Some(is_by_address || x.repr().ok()?.as_any().eq(y.repr().ok()?).ok()?)
    };
    is_value && answer().is_some_and(|it| it.is_true()) && is_shown_alike() == Some(true)
}

impl TreeDef {
    /// The tree definition of a value all of whose numbers may change, if it has any.
    pub(super) fn guess(value: &Object<'_>, depth: usize) -> Option<TreeDef> {
        let kept = value.clone().unbind();
        if let Ok(tuple) = value.cast::<PyTuple>() {
            (!has_attributes(value)).then_some(())?;
            let guess = |item| TreeDef::guess(&item, depth + 1).filter(|_| depth < MAX_DEPTH);
            let items =
                (depth < MAX_DEPTH).then(|| tuple.iter().map(guess).collect::<Option<Vec<_>>>());
            return items?
                .filter(|items| !items.is_empty())
                .map(|items| TreeDef::Tuple(kept, items));
        }
        if value.is_instance_of::<PyInt>() && value.extract::<i64>().is_err() {
            return None;
        }
        if let Some(number) = as_number(value) {
            return Some(TreeDef::Number(join_type(&[number]), is_ir_value(value)));
        }
        let varies = |leaf| (!matches!(leaf, Leaf::Extent(_))).then(|| alignment(leaf));
        let modes: Vec<_> = parts(value)?.1.into_iter().map(varies).collect();
        modes.iter().any(Option::is_some).then_some(TreeDef::Native(kept, modes))
    }

    /// This tree definition for another value at the start of a loop, if that is like the one it was made for.
    pub(super) fn applied(&self, value: &Object<'_>, before: &Heap) -> Option<TreeDef> {
        let (py, kept) = (value.py(), value.clone().unbind());
        Some(match self {
            TreeDef::Same(_) => TreeDef::Same(kept),
            TreeDef::Number(dtype, is_value) => {
                let own = TreeDef::guess(value, 0).and(as_number(value))?;
                let learnt = dtype.map_or(Number::Int(0.into()), |it| Scalar::new(it, 0).into());
                TreeDef::Number(join_type(&[own, learnt]), *is_value && is_ir_value(value))
            }
            TreeDef::Native(model, modes) => {
                let (text, leaves) = parts(value)?;
                (text == parts(model.bind(py))?.0).then_some(())?;
                let kept_modes = leaves.into_iter().zip(modes);
                let modes = kept_modes.map(|(leaf, mode)| mode.map(|it| it.min(alignment(leaf))));
                TreeDef::Native(kept, modes.collect())
            }
            TreeDef::Tuple(model, tree_defs) => {
                let tuple =
                    value.cast::<PyTuple>().ok().filter(|it| it.len() == tree_defs.len())?;
                let items =
                    tree_defs.iter().zip(tuple).map(|(tree_def, it)| tree_def.applied(&it, before));
                (value.get_type().is(model.bind(py).get_type()) && !has_attributes(value))
                    .then_some(())?;
                TreeDef::Tuple(kept, items.collect::<Option<_>>()?)
            }
            TreeDef::Group(like, originals, is_alike, items) => {
                let container = before.get(id_of(value))?;
                let renewed =
                    |it: &Py<PyAny>| if it.is(&like.object) { &kept } else { it }.clone_ref(py);
                let originals: Vec<_> = originals.iter().map(renewed).collect();
                let is_choice = originals.iter().any(|it| !it.is(value));
                (is_choice && value.get_type().is(like.object.bind(py).get_type())).then_some(())?;
                let items = applied(py, items, container, before)?;
                TreeDef::Group(container.clone(), originals, *is_alike, items)
            }
            TreeDef::Again(number) => TreeDef::Again(*number),
            TreeDef::Absent(reason) => TreeDef::Absent(reason.clone()),
            TreeDef::Undefined(message) => TreeDef::Undefined(message.clone()),
        })
    }

    /// Whether it is a group, or a tuple that holds one.
    pub(super) fn has_group(&self) -> bool {
        match self {
            TreeDef::Tuple(_, tree_defs) => tree_defs.iter().any(TreeDef::has_group),
            _ => matches!(self, TreeDef::Group(..)),
        }
    }

    /// Whether the two have the same leaves and the same static parts.
    pub(super) fn is_like(&self, other: &TreeDef) -> bool {
        match (self, other) {
            (TreeDef::Same(x), TreeDef::Same(y)) => x.is(y),
            (TreeDef::Number(x, a), TreeDef::Number(y, b)) => (x, a) == (y, b),
            (TreeDef::Native(_, x), TreeDef::Native(_, y)) => x == y,
            (TreeDef::Tuple(_, x), TreeDef::Tuple(_, y)) => {
                x.iter().zip(y).all(|(x, y)| x.is_like(y))
            }
            (TreeDef::Group(.., x), TreeDef::Group(.., y)) => are_like(x, y),
            (TreeDef::Again(x), TreeDef::Again(y)) => x == y,
            (TreeDef::Absent(_), TreeDef::Absent(_))
            | (TreeDef::Undefined(_), TreeDef::Undefined(_)) => true,
            _ => false,
        }
    }
}

pub(super) fn are_like(x: &[Item], y: &[Item]) -> bool {
    x.len() == y.len() && x.iter().zip(y).all(|(x, y)| x.tree_def.is_like(&y.tree_def))
}

/// [`TreeDef::applied`] to each entry of a container.
pub(super) fn applied(
    py: Python<'_>,
    items: &[Item],
    container: &Container,
    before: &Heap,
) -> Option<Vec<Item>> {
    let is_covered = |(index, (key, _)): (usize, &super::container::Entry)| {
        items.get(index).is_some_and(|item| match (&item.key, key) {
            (Some(x), Some(y)) => is_key(py, x, y),
            (x, y) => x.is_none() && y.is_none(),
        })
    };
    container.entries.iter().enumerate().all(is_covered).then_some(())?;
    let items = items.iter().enumerate().map(|(index, Item { key, tree_def })| {
        let has_no_value = matches!(tree_def, TreeDef::Absent(_) | TreeDef::Undefined(_));
        let value = container.get(py, key.as_ref(), index);
        let value = value.or_else(|| has_no_value.then(|| py.None().into_bound(py)))?;
        let key = key.as_ref().map(|key| key.clone_ref(py));
        Some(Item { key, tree_def: tree_def.applied(&value, before)? })
    });
    items.collect()
}
