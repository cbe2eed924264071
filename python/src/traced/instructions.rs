//! The one binding of the table of instructions: each row becomes a Python function with the row's
//! name and parameters.

use std::ffi::{CStr, CString};

use ferrocute::gpu::PtxType;
use ferrocute::isa::{self, Argument, Kind, Row};
use ferrocute::{Elements, refuse};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyDict, PyTuple};

use super::convert::{items, mismatch, native};
use super::{FromPython, Object, OrRaise, PyPointer, ToPython, as_number, traced};

/// The rows that `cute.arch` has as CuTe DSL does, and so lists among its names.
const IN_ARCH: &str = "activemask add_cc add_packed_bf16x2 add_packed_f16x2 add_sat_int addc bfe \
    bfi bfind brev clock clock64 cluster_arrive cluster_arrive_relaxed cluster_wait \
    cp_async_bulk_commit_group cp_async_bulk_wait_group cp_async_commit_group cp_async_wait_group \
    dynamic_smem_size exp2_packed_bf16x2 exp2_packed_f16x2 fence_proxy fma_bf16 fma_f16 \
    fma_packed_bf16x2 fma_packed_f16x2 globaltimer globaltimer_lo lanemask_eq lanemask_ge \
    lanemask_gt lanemask_le lanemask_lt lop3 mad24 mad_cc madc movmatrix_trans mul24 mul_hi nsmid \
    nwarpid physical_warp_id shf smid sub_cc sub_packed_bf16x2 sub_packed_f16x2 sub_sat_int subc \
    sync_warp total_smem_size";

fn argument(kind: Kind, object: &Object<'_>) -> Argument {
    let each = |kind: Kind, list: &Object<'_>| {
        let items = list.try_iter().or_raise();
        Argument::List(items.map(|item| argument(kind, &item.or_raise())).collect())
    };
    match kind {
        _ if object.is_none() => Argument::Absent,
        Kind::Flag => bool::from_python(object).into(),
        Kind::Unsupported if object.extract().is_ok_and(|it: bool| !it) => Argument::Absent,
        Kind::Unsupported => true.into(),
        Kind::Word(_) => String::from_python(object).into(),
        // An `Array` stands for the pointer to its first element.
        Kind::Address(_) => {
            let start = object.call_method0("data_ptr").unwrap_or_else(|_| object.clone());
            native::<PyPointer>(&start).unwrap_or_else(|| mismatch("a pointer", object)).0.into()
        }
        // An `llvm.StructType` stands for the types of its fields.
        Kind::Types if let Ok(fields) = object.getattr("body") => each(kind, &fields),
        Kind::Types if items(object).is_some() && !object.hasattr("element_type").or_raise() => {
            each(kind, object)
        }
        Kind::Types => Argument::Type(PtxType::from_python(object)),
        Kind::Shape if object.is_instance_of::<PyDict>() => {
            let size = |name| Elements::from_python(&object.get_item(name).or_raise());
            Argument::List(["m", "n", "k"].map(|it| Argument::Value(size(it))).into())
        }
        Kind::Shape => each(Kind::Value, object),
        Kind::List(&kind) if as_number(object).is_none() => each(kind, object),
        _ => Argument::Value(Elements::from_python(object)),
    }
}

/// Emits a row's instruction, and returns None, its one result, or a tuple of them.
fn call(
    row: &Row,
    given: &Bound<'_, PyTuple>,
    named: Option<&Bound<'_, PyDict>>,
) -> PyResult<Py<PyAny>> {
    let (py, parameters) = (given.py(), row.parameters);
    let mistake = |problem: String| Err(PyTypeError::new_err(format!("{}() {problem}", row.name)));
    if given.len() > parameters.len() {
        return mistake(format!("takes at most {} arguments", parameters.len()));
    }
    let mut objects: Vec<_> = given.iter().map(Some).collect();
    objects.resize(parameters.len(), None);
    for (keyword, object) in named.into_iter().flatten() {
        let keyword = keyword.to_string();
        match parameters.iter().position(|it| it.name == keyword) {
            Some(index) if objects[index].is_none() => objects[index] = Some(object),
            Some(_) => return mistake(format!("got multiple values for argument '{keyword}'")),
            None if keyword == "loc" || keyword == "ip" => {}
            None => return mistake(format!("got an unexpected keyword argument '{keyword}'")),
        }
    }
    let pairs = || parameters.iter().zip(&objects);
    if let Some((missing, _)) = pairs().find(|it| it.0.default.is_none() && it.1.is_none()) {
        return mistake(format!("is missing the argument '{}'", missing.name));
    }
    traced(py, || {
        let arguments = pairs().map(|(it, object)| {
            object.as_ref().map_or(Argument::Absent, |object| argument(it.kind, object))
        });
        match row.emit(&arguments.collect::<Vec<_>>()) {
            results if results.len() > 1 => results.into_python(py),
            results => results.first().copied().into_python(py),
        }
        .unbind()
    })
}

fn function<'py>(py: Python<'py>, row: &'static Row) -> PyResult<Bound<'py, PyCFunction>> {
    let leak = |text: String| PyResult::<&CStr>::Ok(Box::leak(CString::new(text)?.into()));
    let parameters = row.parameters.iter().map(|it| match it.default {
        Some(_) => format!("{}=None, ", it.name),
        None => format!("{}, ", it.name),
    });
    let (name, parameters) = (row.name, parameters.collect::<String>());
    let text = row.doc.replace("\n ", "\n");
    let doc = format!("{name}({parameters}*, loc=None, ip=None)\n--\n\n{}", text.trim());
    let (name, doc) = (leak(name.to_owned())?, leak(doc)?);
    PyCFunction::new_closure(py, Some(name), Some(doc), move |given, named| call(row, given, named))
}

functions! { register_options, py;
    /// The name of each enumeration of modifiers, and the words of its members.
    fn _enumerations() {
        Vec::from_iter(isa::ENUMERATIONS.iter().map(|it| (it.name, Vec::from_iter(it.words()))))
    }

    /// How PTX spells a member of an enumeration, or None if it is left out.
    fn _spelling(enumeration: String, member: Option<String>) {
        let Some(words) = isa::ENUMERATIONS.iter().find(|it| it.name == enumeration) else {
            refuse!(Internal, "there is no enumeration {enumeration}")
        };
        member.and_then(|it| words.spell(&it, &"an option"))
    }
}

/// Adds every row to `arch._isa`, and those of [`IN_ARCH`] to `arch` itself.
pub(super) fn register(arch: &Bound<'_, PyModule>) -> PyResult<()> {
    let all = PyModule::new(arch.py(), "ferrocute._core._arch._isa")?;
    for row in isa::table() {
        let function = function(arch.py(), row)?;
        function.setattr("__module__", arch.name()?)?;
        all.add(row.name, function)?;
    }
    IN_ARCH.split_whitespace().try_for_each(|name| arch.add(name, all.getattr(name)?))?;
    arch.setattr("_isa", all)?;
    register_options(arch)
}
