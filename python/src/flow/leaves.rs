//! Flattens values into the leaves of their [`TreeDef`], and unflattens them again.

use ferrocute::control::{Leaf, Parts};
use ferrocute::promotion::dtype_of;
use ferrocute::{Number, Scalar};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use super::aliases::{MergedCopy, keep_frozen};
use super::calls;
use super::container::{Container, Entry, Kind, id_of};
use super::tree_def::{Item, TreeDef, View, as_number, is_static, parts, stored, undefined_class};
use crate::traced::{IrValue, Object, OrRaise, ToPython, as_carry};

/// Takes the values of one path apart. Each step gives `None` for a value of another [`TreeDef`].
pub(super) struct Flattener<'a, 'py> {
    pub(super) py: Python<'py>,
    pub(super) view: View<'a>,
    /// Whether the path is the one being traced, so that its values can be converted.
    pub(super) is_current: bool,
    pub(super) leaves: Vec<Leaf>,
}

impl<'py> Flattener<'_, 'py> {
    pub(super) fn items(&mut self, items: &[Item], container: &Container) -> Option<()> {
        items.iter().enumerate().try_for_each(|(index, Item { key, tree_def })| match tree_def {
            TreeDef::Same(_) | TreeDef::Absent(_) | TreeDef::Undefined(_) => Some(()),
            _ => self.value(tree_def, &container.get(self.py, key.as_ref(), index)?),
        })
    }

    pub(super) fn value(&mut self, tree_def: &TreeDef, value: &Object<'py>) -> Option<()> {
        match tree_def {
            TreeDef::Number(dtype, _) => {
                let number = as_number(value)?;
                self.leaves.push(match *dtype {
                    None if dtype_of(number).is_float() => return None,
                    None => Leaf::Int(stored(number).to_int()),
                    Some(to) if self.is_current || is_static(number) => Leaf::Scalar(number.to(to)),
                    Some(_) => Leaf::Scalar(stored(number)),
                });
            }
            TreeDef::Native(model, modes) => {
                let (text, leaves) = parts(value)?;
                (text == parts(model.bind(self.py))?.0).then_some(())?;
                for (leaf, mode) in leaves.into_iter().zip(modes) {
                    self.leaves.push(match (leaf, *mode) {
                        (_, None) => continue,
                        (Leaf::Address(_, has), Some(needed)) if has < needed => return None,
                        (Leaf::Address(address, _), Some(kept)) => Leaf::Address(address, kept),
                        (Leaf::Extent(extent), _) => Leaf::Int(extent),
                        _ => leaf,
                    });
                }
            }
            TreeDef::Tuple(_, tree_defs) => {
                let tuple =
                    value.cast::<PyTuple>().ok().filter(|it| it.len() == tree_defs.len())?;
                tree_defs
                    .iter()
                    .zip(tuple)
                    .try_for_each(|(tree_def, item)| self.value(tree_def, &item))?;
            }
            TreeDef::Group(.., items) => self.items(items, self.view.get(id_of(value))?)?,
            TreeDef::Same(_) | TreeDef::Again(_) | TreeDef::Absent(_) | TreeDef::Undefined(_) => {}
        }
        Some(())
    }
}

/// Puts values together from leaves.
pub(super) struct Unflattener<'py> {
    pub(super) py: Python<'py>,
    pub(super) leaves: std::vec::IntoIter<Leaf>,
    /// The object that was made or filled for each group.
    pub(super) groups: Vec<Object<'py>>,
    pub(super) copies: Vec<MergedCopy<'py>>,
}

impl<'py> Unflattener<'py> {
    pub(super) fn fill(&mut self, object: &Object<'py>, like: &Container, items: &[Item]) {
        let py = self.py;
        let entries = items.iter().filter_map(|Item { key, tree_def }| {
            Some((key.as_ref().map(|key| key.clone_ref(py)), self.value(tree_def)?.unbind()))
        });
        like.write(object, &entries.collect::<Vec<Entry>>()).or_raise();
    }

    pub(super) fn value(&mut self, tree_def: &TreeDef) -> Option<Object<'py>> {
        let py = self.py;
        Some(match tree_def {
            TreeDef::Same(value) => value.bind(py).clone(),
            TreeDef::Number(None, _) => Number::from(self.leaf().to_int()).into_python(py),
            TreeDef::Number(Some(dtype), true) => {
                IrValue(self.leaf().to(*dtype).into()).into_python(py)
            }
            TreeDef::Number(Some(dtype), false) => self.leaf().to(*dtype).into_python(py),
            TreeDef::Native(model, modes) => {
                let (mut value, mut modes) = (as_carry(model.bind(py))?, modes.iter());
                let mut is_new = false;
                Parts::map(&mut *value, |old| {
                    let varies = modes.next().is_some_and(Option::is_some);
                    let new = if varies { self.leaf() } else { old.scalar() };
                    is_new |= !new.is_same(old.scalar());
                    Leaf::Scalar(new)
                });
                match is_new {
                    true => calls::note_chosen(value.to_python(py).or_raise()),
                    false => model.bind(py).clone(),
                }
            }
            TreeDef::Tuple(model, tree_defs) => {
                let items: Vec<_> =
                    tree_defs.iter().filter_map(|tree_def| self.value(tree_def)).collect();
                let arguments = (model.bind(py).get_type(), items);
                calls::note_chosen(
                    py.get_type::<PyTuple>().call_method1("__new__", arguments).or_raise(),
                )
            }
            TreeDef::Group(like, originals, is_alike, items) => {
                let first = like.object.bind(py);
                let is_one = originals.iter().all(|it| it.is(first));
                let object =
                    if is_one { first.clone() } else { blank(first, &like.kind).or_raise() };
                self.groups.push(object.clone());
                if !is_one {
                    self.copies.push(MergedCopy {
                        copy: calls::note_chosen(object.clone()),
                        originals: originals.iter().map(|it| it.bind(py).clone()).collect(),
                        kind: like.kind.clone(),
                        name: like.name.bind(py).clone(),
                    });
                }
                self.fill(&object, like, items);
                if is_one && *is_alike {
                    keep_frozen(py, like);
                }
                object
            }
            TreeDef::Again(number) => self.groups[*number].clone(),
            TreeDef::Absent(_) => return None,
            TreeDef::Undefined(message) => undefined_class(py).call1((message,)).or_raise(),
        })
    }

    fn leaf(&mut self) -> Scalar {
        self.leaves.next().expect("the leaves were taken by the same tree definition").scalar()
    }
}

/// A new object of the class of `model`, ready to be filled.
fn blank<'py>(model: &Object<'py>, kind: &Kind) -> PyResult<Object<'py>> {
    let (py, class) = (model.py(), model.get_type());
    let allocate = |base: Object<'py>| base.call_method1("__new__", (&class,));
    match kind {
        Kind::List => allocate(py.get_type::<PyList>().into_any()),
        Kind::Instance(_) => allocate(py.get_type::<PyAny>().into_any())
            .or_else(|_| allocate(py.import("types")?.getattr("SimpleNamespace")?)),
        _ => py.import("copy")?.call_method1("copy", (model,)),
    }
}
