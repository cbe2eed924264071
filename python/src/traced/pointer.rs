//! The pointers of a function that is being compiled: arithmetic, loads, stores and casts.

use ferrocute::algebra::Swizzle;
use ferrocute::gpu::{Access, CacheHints};
use ferrocute::promotion::assign;
use ferrocute::{DType, Elements, Int, Memory, Pointer, Scalar, Tensor, Vector};
use ferrocute::{OrFail, ensure, refuse, row_major};
use pyo3::basic::CompareOp;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyTuple, PyType};

use super::convert::native;
use super::hints::Qualifiers;
use super::vector::Mask;
use super::{ElementType, FromPython, Object, OrRaise, ToPython, memory, traced};

const PRIMITIVES: &str = "ferrocute.experimental.primitives";

/// The address of elements of one type, in a function that is being compiled or outside one.
#[pyclass(name = "Pointer", module = "ferrocute.cute", subclass, frozen)]
pub(crate) struct PointerBase;

#[pymethods]
impl PointerBase {
    /// `Pointer(base, dtype=None, space=None)` is another pointer's address, with another type or
    /// memory. The arguments for a program's own subclass go to its `__init__`.
    #[new]
    #[classmethod]
    #[pyo3(signature = (*args, **named))]
    fn construct<'py>(
        class: &Bound<'py, PyType>,
        args: &Bound<'py, PyTuple>,
        named: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let py = class.py();
        if class.is(py.get_type::<Self>()) {
            return py.import("ferrocute._types.pointers")?.call_method("as_pointer", args, named);
        }
        // SAFETY: `class` derives from this one, which has no fields, so zeros are an instance.
        unsafe {
            Bound::from_owned_ptr_or_err(py, pyo3::ffi::PyType_GenericAlloc(class.as_type_ptr(), 0))
        }
    }
}

/// A pointer in a function that is being compiled.
#[pyclass(name = "TracedPointer", module = "ferrocute._core", extends = PointerBase, frozen)]
pub(crate) struct PyPointer(pub(crate) Pointer);
wraps!(PyPointer(Pointer): PointerBase, "a pointer of the function that is being compiled");

/// A generic address is one of the GPU's memory in a kernel, and of the CPU's outside.
fn generic() -> Memory {
    if ferrocute::is_in_kernel() { Memory::Global } else { Memory::Host }
}

impl<'py> FromPython<'py> for Memory {
    fn from_python(object: &Object<'py>) -> Self {
        match &*String::from_python(object) {
            "generic" => generic(),
            "gmem" => Memory::Global,
            "smem" => Memory::Shared,
            "dsmem" => Memory::Cluster,
            "rmem" => Memory::Register,
            other => refuse!(Unsupported, "the address space {other} is not supported"),
        }
    }
}

impl<'py> ToPython<'py> for Memory {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        static SPACES: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let spaces = SPACES.import(py, "ferrocute.cute.typing", "AddressSpace").or_raise();
        spaces.getattr(self.name()).or_raise()
    }
}

/// The pointer with the unchecked promise of an alignment in bytes, if one is given.
fn aligned(pointer: Pointer, alignment: Option<u32>) -> Pointer {
    alignment.map_or(pointer, |it| pointer.assume_aligned(it))
}

/// So many elements from a pointer on, with the unchecked promise of an alignment in bytes.
fn run(pointer: Pointer, count: usize, alignment: Option<u32>) -> Tensor {
    Tensor::new(aligned(pointer, alignment), row_major([count]))
}

fn qualifiers(is_volatile: bool, is_invariant: bool) -> Qualifiers {
    let hints = CacheHints { is_invariant, ..CacheHints::default() };
    Qualifiers { access: is_volatile.then_some(Access::Volatile), hints }
}

/// Loads a number, with the pointer's type even if that is derived, or a vector of `count`.
fn read(py: Python<'_>, pointer: Pointer, count: Option<usize>, how: Qualifiers) -> Object<'_> {
    let (kind, values) = (ElementType::from(pointer), memory::load(how, pointer, count));
    if let Elements::All(number) = values {
        return kind.instance(py, number.to(kind.dtype));
    }
    kind.expect_built_in(py);
    values.into_python(py)
}

/// A number or a vector, as a row of elements of a type.
fn row(value: Elements, dtype: DType) -> Vector {
    match value {
        Elements::All(number) => Vector::full([1], assign(number, dtype)),
        Elements::Each(it) => it.map(|it| assign(it.into(), dtype)).reshape([it.elements().len()]),
    }
}

fn write(pointer: Pointer, value: &Object<'_>, alignment: Option<u32>, is_volatile: bool) {
    let value = Elements::from_python(&ElementType::from(pointer).stored(value));
    let values = row(value, pointer.dtype());
    memory::store(qualifiers(is_volatile, false), aligned(pointer, alignment), values)
}

members! { PyPointer, this, py;
    plain {
        fn __setitem__(&self, index: &Object<'_>, value: &Object<'_>) -> PyResult<()> {
            traced(index.py(), || write(self.0 + Int::from_python(index), value, None, false))
        }

        /// Reads with the qualifiers of `primitives.load_ext`.
        #[pyo3(signature = (**options))]
        fn nvvm_load_ext<'py>(
            slf: &Bound<'py, Self>,
            options: Option<&Bound<'py, PyDict>>,
        ) -> PyResult<Object<'py>> {
            slf.py().import(PRIMITIVES)?.call_method("load_ext", (slf,), options)
        }

        /// Writes with the qualifiers of `primitives.store_ext`.
        #[pyo3(signature = (value, **options))]
        fn nvvm_store_ext<'py>(
            slf: &Bound<'py, Self>,
            value: &Object<'py>,
            options: Option<&Bound<'py, PyDict>>,
        ) -> PyResult<Object<'py>> {
            slf.py().import(PRIMITIVES)?.call_method("store_ext", (value, slf), options)
        }

        /// Compares the addresses of two pointers, at run time if need be.
        fn __richcmp__<'py>(&self, other: &Object<'py>, op: CompareOp) -> PyResult<Object<'py>> {
            let py = other.py();
            traced(py, || {
                let Some(PyPointer(other)) = native::<PyPointer>(other) else {
                    ensure!(super::as_number(other).is_none(), Type,
                        "a pointer cannot be compared with a number";
                        "compare its address, which `toint()` gives");
                    return py.NotImplemented().into_bound(py);
                };
                let comparison = super::numeric::comparison(op);
                let holds = self.0.compare(comparison, *other);
                holds.as_static().map_or_else(|| holds.into_python(py), |it| it.into_python(py))
            })
        }

        fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
            super::keys::refuse_key(py, "a pointer")
        }

        fn __iter__(&self, py: Python<'_>) -> PyResult<()> {
            traced(py, || refuse!(Type, "{} cannot be iterated over", self.0))
        }
    }
    properties {
        /// The type of the elements.
        dtype => ElementType::from(this.0);
        /// The type of the elements.
        value_type => ElementType::from(this.0);
        /// Where it points.
        memspace => this.0.memory();
        /// Where it points.
        space => this.0.memory();
        /// The largest power of two, in bytes, that the address is known to be a multiple of.
        alignment => this.0.alignment();
        /// The bytes of one element.
        natural_alignment => this.0.dtype().bytes();
        /// Its alignment in bytes, but no more than a swizzle keeps.
        max_alignment => {
            let kept = this.0.swizzle().map_or(u32::MAX, |swizzle| 1 << swizzle.base());
            this.0.alignment().min(kept)
        };
        /// Its type in CuTe DSL's notation, for printing. It has a `swizzle_type`.
        r#type => {
            let swizzle = this.0.swizzle().unwrap_or_else(|| Swizzle::new(0, 4, 3).or_fail());
            let class = py.import("ferrocute.cute.typing").and_then(|it| it.getattr("_PointerType"));
            let kind = class.or_raise().call1((format!("!cute.{}", this.0),)).or_raise();
            kind.setattr("swizzle_type", swizzle.into_python(py)).or_raise();
            kind
        };
        /// The pointer itself, which is how a struct's scalar field gives its address.
        ptr => this.0;
        /// The pointer itself, which is what inline PTX and the atomics take.
        llvm_ptr => this.0;
        /// The pointer itself, which is what the functions of MLIR's dialects take.
        value => this.0;
    }
    special {
        fn __repr__() { this.0.to_string() }
        fn __getitem__(index: Int) { ElementType::from(this.0).instance(py, (this.0 + index).read()) }
        fn __add__(elements: Int) { this.0 + elements }
        fn __radd__(elements: Int) { this.0 + elements }
        fn __sub__(elements: Int) { this.0 + -elements }
    }

    /// The address in bytes: an `Int32` in shared memory, and else an `Int64`.
    fn toint(; dtype: Option<DType> = None) {
        let natural = if this.0.memory() == Memory::Shared { DType::I32 } else { DType::I64 };
        this.0.address().to(dtype.unwrap_or(natural))
    }

    /// The first address from this one on that is a multiple of `min_align` bytes.
    fn align(min_align: u32) { this.0.align_up(min_align) }

    /// The element that it points to, or a `TensorSSA` of `count`. `alignment` is a promise.
    fn load(
        ;
        alignment: Option<u32> = None, count: Option<usize> = None, is_volatile: bool = false,
        is_invariant: bool = false
    ) {
        read(py, aligned(this.0, alignment), count, qualifiers(is_volatile, is_invariant))
    }

    /// Sets the element that it points to, or as many as a `TensorSSA` has.
    fn store(value: Object<'py>; alignment: Option<u32> = None, is_volatile: bool = false) {
        write(this.0, &value, alignment, is_volatile)
    }

    /// An element for each of `mask`. Where that fails, it is that of `pass_thru`, or zero.
    fn masked_load(mask: Mask; pass_thru: Option<Elements> = None, alignment: Option<u32> = None) {
        ElementType::from(this.0).expect_built_in(py);
        let values = run(this.0, mask.0.elements().len(), alignment).load_if(mask.0).to_row_major();
        mask.or_else(values, pass_thru)
    }

    /// The elements at some offsets. Where `mask` fails, each is that of `pass_thru`, or zero.
    fn masked_gather(
        offsets: Vector, mask: Mask;
        pass_thru: Option<Elements> = None, alignment: Option<u32> = None
    ) {
        ElementType::from(this.0).expect_built_in(py);
        let mask = mask.0.reshape(offsets.shape());
        let values = Vector::from_fn(offsets.shape(), |at| {
            let element = run(this.0 + offsets.elements()[at].to_int(), 1, alignment);
            element.load_if(Vector::full([1], mask.elements()[at])).elements()[0]
        });
        Mask(mask).or_else(values, pass_thru)
    }

    /// Sets the elements where `mask` holds.
    fn masked_store(value: Elements, mask: Mask; alignment: Option<u32> = None) {
        ElementType::from(this.0).expect_built_in(py);
        let values = row(value, this.0.dtype());
        run(this.0, values.elements().len(), alignment).store_if(mask.0, values)
    }

    /// The pointer to where a swizzle of byte addresses moves this one.
    fn apply_swizzle(swizzle: Swizzle) { this.0.with_swizzle(Some(swizzle)).unswizzled() }

    /// Loads one element or `count` of them, from where a swizzle of byte addresses moves each.
    fn load_swizzled(swizzle: Swizzle; alignment: Option<u32> = None, count: Option<usize> = None) {
        read(py, aligned(this.0.with_swizzle(Some(swizzle)), alignment), count, Qualifiers::default())
    }

    /// Stores a number or a `TensorSSA`, where a swizzle of byte addresses moves each element.
    fn store_swizzled(value: Object<'py>, swizzle: Swizzle; alignment: Option<u32> = None) {
        write(this.0.with_swizzle(Some(swizzle)), &value, alignment, false)
    }

    /// Converts this pointer to a memory that includes its own. Global addresses are generic
    /// too, and a cluster's shared memory includes the block's.
    fn tospace(space: Memory) {
        match (this.0.memory(), space) {
            (from, to) if from == to => this.0,
            (Memory::Shared, Memory::Cluster) | (Memory::Cluster, Memory::Shared) => {
                let moved = Pointer::new(this.0.cast(DType::U8).address(), this.0.dtype(), space);
                moved.with_swizzle(this.0.swizzle())
            }
            _ => refuse!(Unsupported, "`tospace` from {} to {} is not supported", this.0, space.name();
                "each instruction takes the pointer as it is"),
        }
    }

    /// The pointer to this address without its swizzle.
    fn raw_ptr() { this.0.with_swizzle(None) }

    /// The pointer itself, which is what the tracer works on.
    fn ir_value() { this.0 }

    /// The pointer itself, which is what inline PTX takes.
    fn to_llvm_ptr() { this.0 }
}

functions! { register, py;
    classes: PointerBase, PyPointer;

    /// The pointer to an address, with the unchecked promise of an alignment in bytes.
    fn make_ptr(
        dtype: ElementType, value: Object<'py>;
        mem_space: Option<Memory> = None, assumed_align: Option<u32> = None,
        swizzle_: Option<Swizzle> = None
    ) {
        let pointer = match super::convert::native::<PyPointer>(&value) {
            Some(old) => Pointer::new(old.0.cast(DType::U8).address(), dtype.dtype, mem_space.unwrap_or(old.0.memory())),
            None => {
                let memory = mem_space.unwrap_or_else(generic);
                if memory == Memory::Register {
                    refuse!(Unsupported, "an integer cannot become a pointer to registers");
                }
                Pointer::new(Scalar::from_python(&value), dtype.dtype, memory)
            }
        };
        aligned(dtype.pointer(pointer), assumed_align).with_swizzle(swizzle_)
    }

    /// Views an address as another type. The result has the given swizzle of byte addresses, or none.
    fn recast_ptr(ptr: Pointer; swizzle_: Option<Swizzle> = None, dtype: ElementType = ptr.into()) {
        dtype.pointer(ptr).with_swizzle(swizzle_)
    }

    /// The number in a C struct, so many bytes from its start.
    fn _field(base: Pointer, offset: usize, dtype: DType) { base.field(offset, dtype).read() }

    /// Reserves elements of the block's shared memory.
    fn _shared(dtype: ElementType, count: u64, alignment: u32) {
        dtype.pointer(Pointer::shared(dtype.dtype, count, alignment))
    }

    /// Reserves elements of shared memory on top of what the launch asks for.
    fn _extra_shared(dtype: ElementType, count: u64, alignment: u32) {
        dtype.pointer(Pointer::extra_shared(dtype.dtype, count, alignment))
    }

    /// The shared memory that the launch asks for.
    fn _dynamic_shared(dtype: ElementType, alignment: u32) {
        dtype.pointer(Pointer::dynamic_shared(dtype.dtype, alignment))
    }
}
