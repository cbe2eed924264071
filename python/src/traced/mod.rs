//! The tracer's values, layouts, tensors and atoms.

// The functions have CuTe DSL's names.
#![allow(non_snake_case)]

#[macro_use]
mod bind;

mod algebra;
mod arch;
mod cache_policy;
mod carry;
mod composed;
mod content;
mod copy;

mod cluster;
mod convert;
mod derived;
mod divisor;
mod error;
mod hints;
mod inline;
mod instructions;
mod kernels;
mod keys;
mod layout;
mod math;
mod memory;
mod mma;
mod modes;
mod numeric;
mod operation;
mod picture;
mod pipeline;
mod pointer;
mod print;
mod scheduler;
mod sm90;
mod tensor;
mod tma;
mod vector;

pub(crate) use ferrocute::promotion::promote;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyType};

pub(crate) use self::carry::as_carry;
pub(crate) use self::content::{Content, held_by};
pub(crate) use self::convert::{FromPython, ToPython, extract, to_python};
pub(crate) use self::derived::{ElementType, label_of};
pub(crate) use self::error::{OrRaise, guarded, raise, traced, user_line};
pub(crate) use self::layout::PyLayout;
pub(crate) use self::numeric::{IrValue, PyNumeric, as_dtype, as_number, is_ir_value};
pub(crate) use self::pointer::{PointerBase, PyPointer};
pub(crate) use self::tensor::{PyTensor, TensorBase};
pub(crate) use self::vector::PyVector;

/// Any Python object.
pub(crate) type Object<'py> = Bound<'py, PyAny>;

/// Adds the classes to `ferrocute._core`, and the functions to its submodules.
pub(crate) fn register(core: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = core.py();
    let submodule = |child: &str| {
        let name = &format!("ferrocute._core.{child}");
        let module = PyModule::new(py, name)?;
        let machinery = py.import("importlib.machinery")?;
        module.setattr("__spec__", machinery.call_method1("ModuleSpec", (name, py.None()))?)?;
        py.import("sys")?.getattr("modules")?.set_item(name, &module)?;
        core.setattr(child, &module)?;
        PyResult::Ok(module)
    };
    let cute = submodule("_cute")?;
    register_cute(&cute)?;
    for (name, class) in cute.dict().iter().filter(|it| it.1.is_instance_of::<PyType>()) {
        core.add(name.cast_into::<PyString>()?, class)?;
    }
    error::register(core)?;
    picture::register(core)?;
    math::register(&submodule("_math")?)?;
    register_nvgpu(&submodule("_nvgpu")?)?;
    register_pipeline(&submodule("_pipeline")?)?;
    register_arch(&submodule("_arch")?)
}

exports! { register_cute;
    parts: numeric::register, derived::register, divisor::register, layout::register,
        composed::register, pointer::register, tensor::register, vector::register,
        algebra::register, algebra::register_tilings, modes::register, copy::register,
        mma::register, print::register, kernels::register;
}

exports! { register_nvgpu;
    classes: operation::OpKind;
    parts: tma::register, cache_policy::register, sm90::register, cluster::register_helpers;
}

exports! { register_pipeline; parts: pipeline::register, scheduler::register; }

exports! { register_arch;
    parts: cluster::register, inline::register, math::register_arch, instructions::register,
        memory::register, arch::register;
}
