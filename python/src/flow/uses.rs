//! How code uses its variables: from the rewrite of its syntax, or else from its bytecode.

use std::cell::RefCell;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString, PyTuple};
use rustc_hash::FxHashSet;

use super::object_kind::{Memo, recall};
use crate::traced::Object;

/// `name`, `name.a.b` or `name.a.b[i][j]`. The module `ferrocute._flow.uses` has the format.
pub(super) struct Use {
    /// A variable, or `import MODULE`.
    pub(super) name: Py<PyAny>,
    pub(super) attributes: Vec<Py<PyAny>>,
    /// Whether the last of the attributes, or else the variable, is assigned or deleted.
    pub(super) is_store: bool,
    pub(super) indices: Vec<Py<PyAny>>,
}

impl Use {
    /// The use of all that a variable holds.
    pub(super) fn whole(name: &Object<'_>) -> Use {
        Use {
            name: name.clone().unbind(),
            attributes: Vec::new(),
            is_store: true,
            indices: Vec::new(),
        }
    }

    pub(super) fn from_syntax(given: &Object<'_>) -> PyResult<Use> {
        if given.is_instance_of::<PyString>() {
            return Ok(Use::whole(given));
        }
        let (name, attributes, is_store, indices) = given.extract()?;
        Ok(Use { name, attributes, is_store, indices })
    }
}

/// What an instruction means for a use.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    /// It ends a use.
    Other,
    /// It is padding.
    Skip,
    ExtendArgument,
    /// It copies the top of the stack, as `x.a += 1` does.
    Copy,
    /// These name a variable, an attribute or a module, by the argument shifted right so far.
    Global {
        shift: u32,
        is_store: bool,
    },
    Attribute {
        shift: u32,
        is_store: bool,
    },
    Import {
        shift: u32,
    },
    ImportFrom,
}

thread_local! {
    static USES: Memo<Arc<[Arc<Use>]>> = RefCell::default();
    /// The attributes that the code in `USES` assigns, of any object.
    static ASSIGNED: RefCell<FxHashSet<String>> = RefCell::default();
}

/// Lets go of the code that was seen.
pub(super) fn forget() {
    drop((USES.take(), ASSIGNED.take()));
}

/// Whether the running function, or any code that was searched, assigns an attribute of this name.
pub(super) fn may_assign(name: &Object<'_>) -> PyResult<bool> {
    of_code(&name.py().import("sys")?.call_method0("_getframe")?.getattr("f_code")?);
    let name = name.to_string();
    Ok(ASSIGNED.with_borrow(|assigned| assigned.contains(&name)))
}

/// The effect of each of this interpreter's opcodes.
fn effects(py: Python<'_>) -> PyResult<&'static [Effect; 256]> {
    static EFFECTS: pyo3::sync::PyOnceLock<[Effect; 256]> = pyo3::sync::PyOnceLock::new();
    EFFECTS.get_or_try_init(py, || {
        let since = |minor| u32::from(py.version_info() >= (3, minor));
        let mut effects = [Effect::Other; 256];
        for (name, opcode) in py.import("opcode")?.getattr("opmap")?.cast_into::<PyDict>()? {
            let Some(effect) = effects.get_mut(opcode.extract::<usize>()?) else { continue };
            *effect = match &*name.extract::<String>()? {
                "CACHE" => Effect::Skip,
                "EXTENDED_ARG" => Effect::ExtendArgument,
                "COPY" | "DUP_TOP" => Effect::Copy,
                "LOAD_GLOBAL" => Effect::Global { shift: since(11), is_store: false },
                "LOAD_NAME" | "LOAD_FROM_DICT_OR_GLOBALS" => {
                    Effect::Global { shift: 0, is_store: false }
                }
                "STORE_GLOBAL" | "DELETE_GLOBAL" => Effect::Global { shift: 0, is_store: true },
                "LOAD_ATTR" => Effect::Attribute { shift: since(12), is_store: false },
                "LOAD_METHOD" => Effect::Attribute { shift: 0, is_store: false },
                "STORE_ATTR" | "DELETE_ATTR" => Effect::Attribute { shift: 0, is_store: true },
                "IMPORT_NAME" => Effect::Import { shift: 2 * since(15) },
                "IMPORT_FROM" => Effect::ImportFrom,
                _ => Effect::Other,
            };
        }
        Ok(effects)
    })
}

/// How some code, with the functions inside it, uses global variables and imports.
pub(super) fn of_code(code: &Object<'_>) -> Arc<[Arc<Use>]> {
    recall(&USES, code, || {
        let (mut uses, mut work) = (Vec::new(), vec![code.clone()]);
        while let Some(code) = work.pop() {
            scan(&code, &mut uses)?;
            let constants = code.getattr("co_consts")?.cast_into::<PyTuple>()?;
            work.extend(constants.iter().filter(|it| it.get_type().is(code.get_type())));
        }
        let mut seen = FxHashSet::default();
        uses.retain(|it: &Use| {
            let names = [&it.name].into_iter().chain(&it.attributes).map(Py::as_ptr);
            seen.insert((names.collect::<Vec<_>>(), it.is_store))
        });
        Ok(uses.into_iter().map(Arc::new).collect())
    })
}

fn scan(code: &Object<'_>, uses: &mut Vec<Use>) -> PyResult<()> {
    let (py, effects) = (code.py(), effects(code.py())?);
    let names = code.getattr("co_names")?.cast_into::<PyTuple>()?;
    let bytes = code.getattr("co_code")?.cast_into::<PyBytes>()?;
    let start =
        |name, is_store| Use { name, attributes: Vec::new(), is_store, indices: Vec::new() };
    // Whether the last use can go on, and the last import.
    let (mut is_open, mut import, mut high) = (false, None, 0);
    for instruction in bytes.as_bytes().chunks_exact(2) {
        let effect = effects[usize::from(instruction[0])];
        if effect == Effect::Skip {
            continue;
        }
        let argument = std::mem::take(&mut high) | usize::from(instruction[1]);
        let name = |shift: u32| names.get_item(argument >> shift).map(Bound::unbind);
        if let Effect::Attribute { shift, is_store: true } = effect {
            let name = name(shift)?.to_string();
            ASSIGNED.with_borrow_mut(|assigned| assigned.insert(name));
        }
        let last = uses.last_mut().filter(|_| is_open);
        match (effect, last) {
            (Effect::ExtendArgument, _) => high = argument << 8,
            (Effect::Global { shift, is_store }, _) => {
                uses.push(start(name(shift)?, is_store));
                is_open = !is_store;
            }
            (Effect::Attribute { shift, is_store }, Some(last)) => {
                last.attributes.push(name(shift)?);
                last.is_store |= is_store;
                is_open = !last.is_store;
            }
            // The copy may go anywhere, and the original may have an attribute assigned.
            (Effect::Copy, Some(last)) => {
                let attributes = last.attributes.iter().map(|it| it.clone_ref(py)).collect();
                let copy = Use { attributes, ..start(last.name.clone_ref(py), true) };
                uses.push(copy);
            }
            (Effect::Import { shift }, _) => {
                let module = PyString::intern(py, &format!("import {}", name(shift)?));
                uses.push(start(module.clone().into_any().unbind(), false));
                (is_open, import) = (true, Some(module));
            }
            (Effect::ImportFrom, _) if let Some(module) = &import => {
                uses.pop_if(|_| std::mem::take(&mut is_open));
                let module = module.clone().into_any().unbind();
                uses.push(Use { attributes: vec![name(0)?], ..start(module, false) });
            }
            _ => is_open = false,
        }
    }
    Ok(())
}
