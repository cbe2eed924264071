//! Finds the containers that some code can reach.
//!
//! Every object is searched, whatever its class. A use such as `a.b[i]` leads only to that item, as
//! long as each step is plain: no code of the program's runs to take it.

use std::rc::Rc;
use std::sync::Arc;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyCapsule, PyDict, PyString, PyTuple, PyType};
use rustc_hash::{FxHashMap, FxHashSet};

use super::container::{Container, Id, Kind, dict_of, factory, is_key};
use super::container::{is_pythons_own, is_reserved, referents};
use super::heap::Heap;
use super::indexing::{Indexing, follow_indices};
use super::modules::{built_ins, gives_modules, imported, is_namespace, is_public_data};
use super::modules::{loaded_modules, stays_in_module};
use super::object_kind::{Content, ObjectKind, Owner, ask, is_searched, object_kind};
use super::object_kind::{owner_of_class, owner_of_namespace};
use super::summary::{Reads, Summary, recall_summary};
use super::uses::{self, Use};
use crate::traced::{Object, OrRaise, held_by};

/// The variables that some code sees.
#[derive(Clone)]
pub(super) struct Scope<'py> {
    /// The cell of each local variable.
    pub(super) cells: Option<Bound<'py, PyDict>>,
    pub(super) globals: Object<'py>,
    /// The variables that the code assigns, if that is known.
    pub(super) assigned: Option<Bound<'py, PyTuple>>,
}

impl<'py> Scope<'py> {
    /// The kind and the holder of a variable.
    pub(super) fn find(&self, name: &Object<'py>) -> (Kind, Object<'py>) {
        match self.cells.as_ref().and_then(|cells| cells.get_item(name).or_raise()) {
            Some(cell) => (Kind::Local, cell),
            None => (Kind::Global, self.globals.clone()),
        }
    }
}

/// Where a search starts.
pub(super) enum Root<'py> {
    Use(Scope<'py>, Arc<Use>),
    /// A name and its cell.
    Cell(Object<'py>, Object<'py>),
    /// A name and a value.
    Value(Object<'py>, Object<'py>),
}

/// How far a search goes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Follow {
    /// Through collections and attributes.
    Data,
    /// Also into closures and the objects of native classes.
    Closures,
    /// Also to classes, modules and the global variables that functions use.
    Code,
}

pub(super) struct Search<'a, 'py> {
    known: &'a Heap,
    follows: Follow,
    found: Heap,
    /// Each value that is still to be searched, after the name that led to it.
    work: Vec<(Object<'py>, Object<'py>)>,
    /// The objects that have been searched, by their addresses.
    seen: FxHashMap<usize, Py<PyAny>>,
    /// The containers whose values have all been searched.
    expanded: FxHashSet<Id>,
    /// The variables that a function which may be called can assign.
    shared: FxHashSet<Id>,
    indexings: Vec<Indexing<'py>>,
    stage: Stage<'py>,
}

/// How a search deals with the classes and the functions that it finds.
enum Stage<'py> {
    /// It sets them aside, after their names, to look up their summary.
    Deferring(Vec<(Object<'py>, Object<'py>)>),
    /// It searches them to make a summary.
    Summarizing(Reads),
    /// It searches those that this summary lacks.
    Completing(Option<Rc<Summary>>),
}

impl<'a, 'py> Search<'a, 'py> {
    pub(super) fn new(known: &'a Heap, follows: Follow) -> Self {
        let (found, work, seen, expanded, shared, indexings) = Default::default();
        let stage = match follows {
            Follow::Code => Stage::Deferring(Vec::new()),
            _ => Stage::Completing(None),
        };
        Search { known, follows, found, work, seen, expanded, shared, indexings, stage }
    }

    pub(super) fn run(mut self, roots: Vec<Root<'py>>) -> Heap {
        for root in roots {
            match root {
                Root::Use(scope, used) => self.follow_use(&scope, &used).or_raise(),
                Root::Cell(name, cell) => self.enter(&cell, Kind::Local, &name),
                Root::Value(name, value) => self.work.push((name, value)),
            }
        }
        self.visit_all();
        self.add_summary();
        loop {
            self.visit_all();
            let may_move =
                |it: &mut Indexing| it.variables.iter().any(|it| self.shared.contains(it));
            let moving = self.indexings.extract_if(.., may_move);
            self.work.extend(moving.map(|it| (it.name, it.collection)));
            if self.work.is_empty() {
                break;
            }
        }
        self.record_items();
        self.found
    }

    fn visit_all(&mut self) {
        while let Some((name, value)) = self.work.pop() {
            self.visit(&name, &value).or_raise();
        }
    }

    /// Adds all that the classes and functions which were set aside lead to.
    fn add_summary(&mut self) {
        let stage = std::mem::replace(&mut self.stage, Stage::Completing(None));
        let Stage::Deferring(starts) = stage else { return };
        let Some(py) = starts.first().map(|it| it.0.py()) else { return };
        let summary = recall_summary(py, starts, |work| {
            let stage = Stage::Summarizing(Reads::default());
            let mut search = Search { work, stage, ..Search::new(self.known, Follow::Code) };
            search.visit_all();
            let reads = search.reads().map(std::mem::take).unwrap_or_default();
            let Search { found, shared, mut seen, .. } = search;
            reads.objects.iter().for_each(|it| drop(seen.remove(&(it.1.as_ptr() as usize))));
            Summary { found, shared, seen, reads }
        });
        self.found.extend(&summary.found);
        self.shared.extend(&summary.shared);
        self.stage = Stage::Completing(Some(summary.clone()));
        let bound = |it: &Py<PyAny>| it.bind(py).clone();
        self.work.extend(summary.reads.objects.iter().map(|it| (bound(&it.0), bound(&it.1))));
        for (globals, used) in &summary.reads.uses {
            let scope = Scope { cells: None, globals: bound(globals), assigned: None };
            self.follow_use(&scope, used).or_raise();
        }
    }

    /// Where to note what is read, if this search makes a summary.
    fn reads(&mut self) -> Option<&mut Reads> {
        if let Stage::Summarizing(reads) = &mut self.stage { Some(reads) } else { None }
    }

    /// Notes a variable that is looked at and not recorded.
    fn note_variable(&mut self, holder: &Object<'py>, kind: Kind, name: &Object<'py>) {
        self.reads().into_iter().for_each(|it| it.add_variable(holder, kind.clone(), name));
    }

    fn has_seen(&self, value: &Object<'py>) -> bool {
        let address = value.as_ptr() as usize;
        self.seen.contains_key(&address)
            || matches!(&self.stage, Stage::Completing(Some(it)) if it.seen.contains_key(&address))
    }

    /// Records the items that are used, of the collections that nothing else leads to.
    fn record_items(&mut self) {
        let mut items: Vec<Indexing> = Vec::new();
        for item in std::mem::take(&mut self.indexings) {
            let is_it = |it: &Indexing| {
                it.collection.is(&item.collection) && it.key.eq(&item.key).unwrap_or(false)
            };
            let is_whole = self.has_seen(&item.collection);
            if !is_whole && !item.collection.is_instance_of::<PyTuple>() && !items.iter().any(is_it)
            {
                let kind = Kind::Item(item.key.clone().unbind().into(), items.len() as isize);
                self.record(&item.collection, kind, &item.name);
                items.push(item);
            }
        }
    }

    /// Records a container that has changed, and searches the values that are new in it.
    pub(super) fn add_changed(&mut self, py: Python<'py>, old: &Container, new: Container) {
        let is_kept = |index: usize, value| old.entries.get(index).is_some_and(|it| it.1.is(value));
        for (index, (_, value)) in new.entries.iter().enumerate() {
            if !is_kept(index, value) {
                self.work.push((new.name.bind(py).clone(), value.bind(py).clone()));
            }
        }
        self.found.insert(new);
    }

    /// Records a container without searching its values. Gives it, unless it is a known one.
    fn record(
        &mut self,
        object: &Object<'py>,
        kind: Kind,
        name: &Object<'py>,
    ) -> Option<Arc<Container>> {
        let id = kind.id(object, name);
        self.known.get(id).is_none().then(|| match self.found.get(id) {
            Some(container) => container.clone(),
            None => self.found.insert(Container::read(object, kind, name)),
        })
    }

    /// Records a container, and searches its keys and values.
    fn enter(&mut self, object: &Object<'py>, kind: Kind, name: &Object<'py>) {
        let container = self.record(object, kind, name);
        let Some(container) = container.filter(|it| self.expanded.insert(it.id)) else { return };
        let keys = container.entries.iter().filter_map(|it| it.0.as_ref());
        let keys = keys.take(if container.kind.is_dict() { usize::MAX } else { 0 });
        // Neighbours tend to be of one class.
        let mut opaque_class = std::ptr::null_mut();
        for value in container.entries.iter().map(|it| &it.1).chain(keys) {
            let value = value.bind(name.py());
            if value.get_type_ptr() == opaque_class {
                continue;
            }
            let object_kind = object_kind(value);
            match object_kind.is_opaque() && !object_kind.is_holder {
                true => opaque_class = value.get_type_ptr(),
                false => self.work.push((name.clone(), value.clone())),
            }
        }
    }

    /// Records a variable, and gives its value.
    fn read(
        &mut self,
        holder: &Object<'py>,
        kind: Kind,
        name: &Object<'py>,
    ) -> Option<Object<'py>> {
        self.record(holder, kind, name)?.get(name.py(), None, 0)
    }

    fn follow_use(&mut self, scope: &Scope<'py>, used: &Arc<Use>) -> PyResult<()> {
        let name = used.name.bind(scope.globals.py());
        let Some(mut value) = self.start_use(scope, used)? else { return Ok(()) };
        for (position, attribute) in used.attributes.iter().enumerate() {
            let is_store = used.is_store && position + 1 == used.attributes.len();
            let is_variable = value.is_instance_of::<PyModule>();
            let is_member = value.is_instance_of::<PyType>() && !is_searched(&value);
            let next = self.step(name, &value, attribute.bind(name.py()), is_store)?;
            if is_member || !is_variable && next.is_some() {
                self.note_use(scope, used);
            }
            match next {
                Some(next) => value = next,
                None => return Ok(()),
            }
        }
        let value = follow_indices(scope, name, value, &used.indices, &mut self.indexings);
        if !self.has_seen(&value) {
            self.work.push((name.clone(), value));
        }
        Ok(())
    }

    /// Notes a use whose way depends on more than variables.
    fn note_use(&mut self, scope: &Scope<'py>, used: &Arc<Use>) {
        if let Some(reads) = self.reads() {
            reads.uses.push((scope.globals.clone().unbind(), used.clone()));
        }
    }

    /// Records the variable that a use starts at, and gives its value.
    fn start_use(&mut self, scope: &Scope<'py>, used: &Arc<Use>) -> PyResult<Option<Object<'py>>> {
        let name = used.name.bind(scope.globals.py());
        let (kind, holder) = scope.find(name);
        let mut built_in = None;
        if matches!(kind, Kind::Global) {
            let value = holder.cast::<PyDict>()?.get_item(name)?;
            if value.is_none() {
                let text = name.cast::<PyString>()?.to_str()?;
                if let Some(module) = text.strip_prefix("import ") {
                    self.note_use(scope, used);
                    return imported(&scope.globals, module);
                }
                if matches!(text, "globals" | "eval" | "exec") {
                    self.work.push((name.clone(), holder.clone()));
                }
                self.note_variable(built_ins(name.py())?, Kind::Global, name);
                built_in = built_ins(name.py())?.get_item(name)?;
            }
            // Whatever assigns it has a use of its own.
            if !used.is_store || !used.attributes.is_empty() {
                return Ok(value.or(built_in));
            }
        }
        if used.is_store && used.attributes.is_empty() && scope.cells.is_none() {
            self.shared.insert(kind.id(&holder, name));
        }
        Ok(self.read(&holder, kind, name).or(built_in))
    }

    /// Records the holder of an attribute, and gives the attribute's value. If more than that can
    /// be reached by the step, it searches the holder and gives nothing.
    fn step(
        &mut self,
        name: &Object<'py>,
        holder: &Object<'py>,
        attribute: &Object<'py>,
        is_store: bool,
    ) -> PyResult<Option<Object<'py>>> {
        let (py, object_kind) = (name.py(), object_kind(holder));
        match (object_kind.content, object_kind.attributes) {
            (Content::Module, _) if !is_reserved(attribute, "__") => {
                let namespace = dict_of(holder)?;
                let value = namespace.get_item(attribute)?;
                self.note_variable(&namespace, Kind::Global, attribute);
                let is_plain =
                    holder.is_exact_instance_of::<PyModule>() && (is_store || value.is_some());
                if is_plain || owner_of_namespace(&namespace) != Owner::Program {
                    if is_store {
                        self.shared.insert(Kind::Global.id(&namespace, attribute));
                        self.record(&namespace, Kind::Global, attribute);
                    }
                    return Ok(value);
                }
            }
            (Content::Function, _) if attribute.eq(intern!(py, "__globals__"))? => {
                return holder.getattr(intern!(py, "__globals__")).map(Some);
            }
            (Content::Class, _) if !is_searched(holder) => {
                if is_store {
                    self.record(holder, Kind::Class, name);
                }
                return member(holder.cast::<PyType>()?, attribute);
            }
            (Content::Nothing | Content::Constant, Some(attributes)) => {
                let is_slot = attributes.slots.iter().any(|it| it.is(attribute));
                if is_plain_attribute(&holder.get_type(), attribute, is_slot, is_store)?
                    && let Some(container) = self.record(holder, Kind::Instance(attributes), name)
                    && let Some((_, value)) = container.entries.iter().find(|(key, _)| {
                        key.as_ref().is_some_and(|key| is_key(py, key, attribute.as_unbound()))
                    })
                {
                    return Ok(Some(value.bind(py).clone()));
                }
            }
            _ => {}
        }
        self.work.push((name.clone(), holder.clone()));
        Ok(None)
    }

    fn visit(&mut self, name: &Object<'py>, value: &Object<'py>) -> PyResult<()> {
        if self.has_seen(value) {
            return Ok(());
        }
        self.seen.insert(value.as_ptr() as usize, value.clone().unbind());
        let (py, mut object_kind) = (value.py(), object_kind(value));
        match &mut self.stage {
            Stage::Deferring(starts) if is_definition(value, &object_kind)? => {
                starts.push((name.clone(), value.clone()));
                return Ok(());
            }
            Stage::Summarizing(reads) if is_volatile(value, &object_kind)? => {
                reads.objects.push((name.clone().unbind(), value.clone().unbind()));
            }
            _ => {}
        }
        if object_kind.is_holder && self.follows == Follow::Code {
            self.work.extend(held_by(value).map(|held| (name.clone(), held)));
        }
        if object_kind.is_opaque() {
            return Ok(());
        }
        let (follows_code, is_data) = (self.follows == Follow::Code, self.follows == Follow::Data);
        let mut next = Vec::new();
        match object_kind.content {
            Content::Tuple => next.extend(value.cast::<PyTuple>()?),
            Content::Dict | Content::Function | Content::Link if gives_modules(value)? => {
                if follows_code {
                    next = ask("of_program", loaded_modules(py)?)?.extract()?;
                }
            }
            Content::Dict if is_namespace(value.cast()?)? => self.enter_namespace(name, value)?,
            Content::Module => next.push(dict_of(value)?.into_any()),
            Content::Class => {
                if follows_code && is_searched(value) {
                    self.enter(value, Kind::Class, name);
                    next.extend(value.cast::<PyType>()?.bases());
                }
            }
            Content::Function if is_data => return Ok(()),
            Content::Native | Content::Link | Content::Indirect | Content::Cache if is_data => {}
            Content::Function => {
                let is_known = self.known.get(super::container::id_of_attributes(value)).is_some();
                if is_known || !self.enter_function(name, value)? {
                    self.enter_wrapper(name, value, object_kind.attributes.map(Kind::Instance));
                    return Ok(());
                }
            }
            Content::Link if value.is_exact_instance_of::<PyCFunction>() => {
                let receiver = value.getattr(intern!(py, "__self__"))?;
                // A capsule holds the native data of a closure, which Python cannot change.
                let is_opaque =
                    receiver.is_instance_of::<PyModule>() || receiver.is_instance_of::<PyCapsule>();
                next.extend((!is_opaque).then_some(receiver));
            }
            Content::Link => {
                let attributes = object_kind.attributes.as_ref().and_then(|_| dict_of(value).ok());
                // A compiled function holds its module's variables, whatever it uses of them.
                let is_held = |it: &Object<'_>| {
                    !attributes.as_ref().is_some_and(|attributes| attributes.is(it))
                        && !it.is_instance_of::<PyModule>()
                        && !it.cast().is_ok_and(|it| is_namespace(it).unwrap_or(false))
                };
                next.extend(referents(value)?.iter().filter(is_held));
            }
            Content::Indirect | Content::Cache => {
                let kinds = [
                    Kind::of(object_kind.content),
                    object_kind.attributes.take().map(Kind::Instance),
                ];
                kinds.into_iter().flatten().for_each(|kind| _ = self.record(value, kind, name));
                next = ask("targets", value)?.extract()?;
            }
            Content::Constant if value.is_callable() => {
                self.enter_wrapper(name, value, object_kind.attributes.map(Kind::Instance));
                next.push(value.get_type().into_any());
                self.work.extend(next.into_iter().map(|next| (name.clone(), next)));
                return Ok(());
            }
            content => {
                Kind::of(content).into_iter().for_each(|kind| self.enter(value, kind, name));
                if content == Content::Dict {
                    next.extend(factory(value));
                }
            }
        }
        if let Some(attributes) = object_kind.attributes {
            self.enter(value, Kind::Instance(attributes), name);
        }
        if follows_code {
            next.push(value.get_type().into_any());
        }
        self.work.extend(next.into_iter().map(|next| (name.clone(), next)));
        Ok(())
    }

    /// Records the attributes of a function that is not the program's. Its private ones are caches.
    fn enter_wrapper(&mut self, name: &Object<'py>, wrapper: &Object<'py>, kind: Option<Kind>) {
        let py = name.py();
        let container = kind.and_then(|kind| self.record(wrapper, kind, name));
        for (key, value) in container.iter().flat_map(|it| &it.entries) {
            let key = key.as_ref().and_then(|key| key.bind(py).cast::<PyString>().ok());
            let text = key.and_then(|key| key.to_str().ok()).unwrap_or_default();
            if !text.starts_with('_') || text == "__wrapped__" {
                self.work.push((name.clone(), value.bind(py).clone()));
            }
        }
    }

    /// Records the variables of a function. Tells whether its state is the program's concern.
    fn enter_function(&mut self, name: &Object<'py>, function: &Object<'py>) -> PyResult<bool> {
        let py = function.py();
        let globals = function.getattr(intern!(py, "__globals__"))?;
        let owner = owner_of_namespace(&globals);
        for (variable, cell) in closure(function)? {
            if owner != Owner::Runtime {
                self.shared.insert(Kind::Local.id(&cell, &variable));
                self.enter(&cell, Kind::Local, &variable);
                continue;
            }
            self.note_variable(&cell, Kind::Local, &variable);
            if let Ok(held) = cell.getattr(intern!(py, "cell_contents"))
                && (held.is_callable() || owner_of_class(&held.get_type()) == Owner::Program)
            {
                self.work.push((name.clone(), held));
            }
        }
        if self.follows == Follow::Code && owner != Owner::Runtime {
            let scope = Scope { cells: None, globals, assigned: None };
            let code = function.getattr(intern!(py, "__code__"))?;
            self.reads().into_iter().for_each(|it| it.add_function(function, &code));
            for used in uses::of_code(&code).iter() {
                self.note_variable(&scope.globals, Kind::Global, used.name.bind(py));
                if owner == Owner::Program || stays_in_module(&scope.globals, used)? {
                    self.follow_use(&scope, used)?;
                }
            }
        }
        Ok(owner != Owner::Runtime)
    }

    /// Records the variables of a module that is passed around, so that any of them may be used.
    fn enter_namespace(&mut self, name: &Object<'py>, namespace: &Object<'py>) -> PyResult<()> {
        if self.follows != Follow::Code {
            return Ok(());
        }
        let is_programs = owner_of_namespace(namespace) == Owner::Program;
        if is_programs {
            self.record(namespace, Kind::Names, name);
        }
        for (variable, value) in namespace.cast::<PyDict>()?.copy()? {
            if (is_programs || is_public_data(&variable, &value)?) && !is_pythons_own(&variable) {
                self.shared.insert(Kind::Global.id(namespace, &variable));
                self.enter(namespace, Kind::Global, &variable);
            }
        }
        Ok(())
    }
}

/// Whether a value is a class or a function that later branches are likely to find as it is.
fn is_definition(value: &Object<'_>, object_kind: &ObjectKind) -> PyResult<bool> {
    Ok(match object_kind.content {
        Content::Class => is_searched(value),
        Content::Function => {
            value.getattr(intern!(value.py(), "__closure__"))?.is_none() && !gives_modules(value)?
        }
        _ => false,
    })
}

/// Whether a value can come to lead to other objects though none of its containers changes.
fn is_volatile(value: &Object<'_>, object_kind: &ObjectKind) -> PyResult<bool> {
    Ok(match object_kind.content {
        Content::Link | Content::Indirect | Content::Cache => true,
        Content::Dict => gives_modules(value)? || is_namespace(value.cast()?)?,
        Content::Function => gives_modules(value)?,
        _ => object_kind.is_holder,
    })
}

/// What a class or one of its bases holds under a name.
fn member<'py>(class: &Bound<'py, PyType>, name: &Object<'py>) -> PyResult<Option<Object<'py>>> {
    for base in class.mro() {
        let members = base.getattr(intern!(class.py(), "__dict__"))?;
        if members.contains(name)? {
            return members.get_item(name).map(Some);
        }
    }
    Ok(None)
}

/// Whether reading an instance's own attribute, and if `is_store` assigning it, runs no code.
fn is_plain_attribute(
    class: &Bound<'_, PyType>,
    name: &Object<'_>,
    is_slot: bool,
    is_store: bool,
) -> PyResult<bool> {
    let py = class.py();
    let is_inherited = |method: &Bound<'_, PyString>| {
        let own = member(class, method)?;
        PyResult::Ok(own.is_none_or(|it| it.get_type().name().is_ok_and(|it| it == SLOT_WRAPPER)))
    };
    let is_intercepted = match member(class, name)? {
        Some(found) if is_slot => found.get_type().name()? != "member_descriptor",
        Some(found) => member(&found.get_type(), intern!(py, "__get__"))?.is_some(),
        None => false,
    };
    Ok(!is_intercepted
        && is_inherited(intern!(py, "__getattribute__"))?
        && (!is_store
            || is_inherited(intern!(py, "__setattr__"))?
                && is_inherited(intern!(py, "__delattr__"))?))
}

/// The class of a native class's special methods.
const SLOT_WRAPPER: &str = "wrapper_descriptor";

/// The name and cell of each variable that a function shares with those around it.
pub(super) fn closure<'py>(function: &Object<'py>) -> PyResult<Vec<(Object<'py>, Object<'py>)>> {
    let py = function.py();
    let Ok(cells) = function.getattr(intern!(py, "__closure__"))?.cast_into::<PyTuple>() else {
        return Ok(Vec::new());
    };
    let names = function.getattr(intern!(py, "__code__"))?.getattr(intern!(py, "co_freevars"))?;
    Ok(names.cast_into::<PyTuple>()?.into_iter().zip(cells).collect())
}
