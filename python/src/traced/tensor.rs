//! Tensors: making them, and reading and writing their elements.

use ferrocute::algebra::Swizzle;
use ferrocute::promotion::assign;
use ferrocute::tensor_ssa::assign_elements;
use ferrocute::{DType, Elements, IntTuple, Layout, LayoutLike, Number, OrFail, TensorIterator};
use ferrocute::{Tensor, TensorLayout, Vector, refuse};
use pyo3::prelude::*;

use super::convert::{Slice, native};
use super::layout::as_layout;
use super::vector::Mask;
use super::{ElementType, FromPython, Object, OrRaise, PyPointer, PyVector, ToPython, traced};
use crate::flow::check_identity;

/// A layout over memory or over coordinates, in a function that is being compiled or outside one.
#[pyclass(name = "Tensor", module = "ferrocute.cute", subclass, frozen)]
pub(crate) struct TensorBase;

/// A tensor in a function that is being compiled.
#[pyclass(name = "TracedTensor", module = "ferrocute._core", extends = TensorBase, frozen)]
pub(crate) struct PyTensor(pub(crate) Tensor);
wraps!(PyTensor(Tensor): TensorBase, "a tensor of the function that is being compiled");

fn start(tensor: Tensor) -> Option<IntTuple> {
    let TensorIterator::Coordinate(start) = tensor.iterator().base().clone() else { return None };
    Some(start)
}

impl Mask {
    /// The loaded values where it holds. The others are those of `pass_thru`, if that is given.
    pub(super) fn or_else(self, values: Vector, pass_thru: Option<Elements>) -> Vector {
        let Some(other) = pass_thru else { return values };
        let other = assign_elements(other, values.dtype());
        self.0.reshape(values.shape()).select(values, other)
    }
}

/// The type of the elements, which for coordinates is that of their integers.
fn element_type(tensor: Tensor) -> ElementType {
    if start(tensor).is_some() { DType::I32.into() } else { tensor.pointer().into() }
}

fn stored(values: Vector, dtype: DType) -> Vector {
    if values.dtype() == dtype { values } else { values.map(|it| assign(it.into(), dtype)) }
}

/// Registers with the shape of a layout, tensor or tensor value, in the order that `arrange` gives.
fn registers_like(
    source: &Object<'_>,
    kind: Option<ElementType>,
    arrange: fn(&Layout) -> ferrocute::algebra::Result<Layout>,
) -> Tensor {
    if let Some(values) = native::<PyVector>(source) {
        let kind = kind.unwrap_or(values.0.dtype().into());
        return kind.tensor(Tensor::registers(values.0.shape(), kind.dtype));
    }
    let registers = match (LayoutLike::from_python(source), kind.map(|it| it.dtype)) {
        (LayoutLike::Tensor(tensor), None) if start(tensor).is_none() => {
            element_type(tensor).tensor(tensor.registers_like(tensor.dtype()))
        }
        (target, Some(dtype)) if target.layout().has_basis() => {
            Tensor::registers(target.layout().shape(), dtype)
        }
        (LayoutLike::Tensor(tensor), Some(dtype)) => tensor.registers_like(dtype),
        (target, Some(dtype)) => Tensor::registers_in(arrange(&target.layout()).or_fail(), dtype),
        _ => refuse!(Type, "{source} has no element type"; "give a `dtype`"),
    };
    kind.map_or(registers, |kind| kind.tensor(registers))
}

members! { PyTensor, this, py;
    plain {
        fn __setitem__(&self, coord: &Object<'_>, value: &Object<'_>) -> PyResult<()> {
            traced(coord.py(), || {
                let (coord, dtype) = (Slice::from_python(coord), self.0.dtype());
                let value = element_type(self.0).stored(value);
                match (coord.to_int_tuple(), Elements::from_python(&value)) {
                    (Some(position), Elements::All(x)) => self.0.set(position, assign(x, dtype)),
                    (None, Elements::All(x)) => self.0.slice(coord).fill(assign(x, dtype)),
                    (_, Elements::Each(values)) => self.0.slice(coord).store(stored(values, dtype)),
                }
            })
        }

        /// Takes only the type that the elements have, since a tensor never changes.
        #[setter(_dtype)]
        fn keep_dtype(&self, class: &Object<'_>) -> PyResult<()> {
            traced(class.py(), || {
                ferrocute::ensure!(ElementType::from_python(class) == element_type(self.0), Unsupported,
                    "the type of {} cannot be changed to {class}", self.0; "use `cute.recast_tensor`");
            })
        }

        /// A tensor equals only itself, as any object does.
        fn __eq__<'py>(slf: &Bound<'py, Self>, other: &Object<'py>) -> PyResult<Object<'py>> {
            check_identity(slf, Some(other))?;
            let py = slf.py();
            Ok(if slf.is(other) { true.into_python(py) } else { py.NotImplemented().into_bound(py) })
        }

        fn __hash__(slf: &Bound<'_, Self>) -> PyResult<usize> {
            check_identity(slf, None).map(|()| slf.as_ptr() as usize >> 4)
        }

        fn __iter__(&self, py: Python<'_>) -> PyResult<()> {
            traced(py, || refuse!(Type, "{} cannot be iterated over", self.0;
                "loop over `range(cute.size(tensor))`"))
        }
    }
    properties {
        /// The extents.
        shape => this.0.shape();
        /// The strides, before any swizzle.
        stride => this.0.layout().stride();
        /// The layout, composed if it ends in a swizzle or another function.
        layout => {
            let tensor = this.0.fold_swizzle_offset();
            (tensor.composed_layout().map(LayoutLike::Composed))
                .or_else(|| tensor.composition().map(LayoutLike::General))
                .unwrap_or_else(|| LayoutLike::Plain(tensor.layout()))
        };
        /// The pointer, or the coordinate, that its offsets are added to.
        iterator => match start(this.0) {
            Some(start) => start.into_python(py),
            None => this.0.fold_swizzle_offset().pointer().into_python(py),
        };
        /// The type of the elements.
        element_type => element_type(this.0);
        /// The type of the elements.
        dtype => element_type(this.0);
        /// The type of the elements, under the name that libraries read.
        _dtype => element_type(this.0);
        /// The tensor itself, which is what the tracer works on.
        value => this.0;
        /// Where the elements are.
        memspace => this.0.pointer().memory();
        /// Its type in CuTe DSL's notation, for printing.
        r#type => {
            let layout = this.layout(py).or_raise();
            match start(this.0) {
                Some(start) => format!("!cute.coord_tensor<\"{start}\", \"{layout}\">"),
                None => {
                    let pointer = this.0.pointer().to_string();
                    let fields = &pointer["ptr<".len()..pointer.len() - 1];
                    format!("!cute.memref<{fields}, \"{layout}\">")
                }
            }
        };
        /// The mode whose stride is 1, or `None`.
        leading_dim => ferrocute::leading_mode(&this.0.layout())
            .filter(|_| this.0.composition().is_none());
    }
    special {
        fn __repr__() { this.0.to_string() }
        fn __getitem__(coord: Slice) {
            match coord.to_int_tuple() {
                None => this.0.slice(coord).into_python(py),
                Some(at) if start(this.0).is_some() => this.0.coordinate(at).into_python(py),
                Some(at) => element_type(this.0).instance(py, this.0.at(at)),
            }
        }
    }

    /// All elements, as a value. Where `mask` fails, nothing is read and the element is that of
    /// `pass_thru`, or zero.
    fn load(; mask: Option<Mask> = None, pass_thru: Option<Elements> = None) {
        element_type(this.0).expect_built_in(py);
        match mask {
            Some(Mask(mask)) => Mask(mask).or_else(this.0.load_if(mask), pass_thru),
            None => this.0.load(),
        }
    }

    /// Sets all elements, or those where `mask` holds, from a value of the same size.
    fn store(data: Vector; mask: Option<Mask> = None) {
        element_type(this.0).expect_built_in(py);
        let data = stored(data, this.0.dtype());
        match mask {
            Some(Mask(mask)) => this.0.store_if(mask, data),
            None => this.0.store(data),
        }
    }

    /// Sets all elements to one number, converted to their type.
    fn fill(value: Object<'py>) {
        let value = Number::from_python(&element_type(this.0).stored(&value));
        this.0.fill(ferrocute::promotion::convert(value, this.0.dtype()))
    }

    /// The tensor itself, which is what the tracer works on.
    fn ir_value() { this.0 }
}

functions! { register, py;
    classes: TensorBase, PyTensor;

    /// The tensor of a layout's offsets from a pointer, or from a coordinate.
    fn make_tensor(iterator: Object<'py>, layout: Object<'py>) {
        if let Some(LayoutLike::General(composition)) = as_layout(&layout) {
            let base = match native::<PyPointer>(&iterator) {
                Some(pointer) => TensorIterator::Pointer(pointer.0),
                None => TensorIterator::Coordinate(IntTuple::from_python(&iterator)),
            };
            Tensor::composed(base, composition)
        } else if let Some(pointer) = native::<PyPointer>(&iterator) {
            Tensor::new(pointer.0, TensorLayout::from_python(&layout))
        } else if iterator.is_instance_of::<super::PointerBase>() {
            refuse!(Scope, "{iterator} is not a pointer of a function that is being compiled";
                "pass it as an argument to a function marked @cute.jit")
        } else {
            let layout = match as_layout(&layout) {
                Some(_) => Layout::from_python(&layout),
                None => ferrocute::column_major(IntTuple::from_python(&layout)),
            };
            Tensor::from_iterator(TensorIterator::Coordinate(IntTuple::from_python(&iterator)), layout)
        }
    }

    /// The tensor whose element at each coordinate is that coordinate.
    fn make_identity_tensor(shape: IntTuple) { Tensor::identity(shape) }

    /// New registers in a static layout or shape. Their contents are undefined.
    fn make_rmem_tensor(layout_or_shape: TensorLayout, dtype: ElementType) {
        dtype.tensor(Tensor::registers_in(layout_or_shape, dtype.dtype))
    }

    /// New registers with the shape of `src`, and the order of its strides.
    fn make_rmem_tensor_like(src: Object<'py>; dtype: Option<ElementType> = None) {
        registers_like(&src, dtype, Layout::make_layout_like)
    }

    /// New registers with the shape of `src`. A layout without a `dtype` gives just their layout.
    fn make_fragment_like(src: Object<'py>; dtype: Option<ElementType> = None) {
        match as_layout(&src).filter(|it| dtype.is_none() && !matches!(it, LayoutLike::Tensor(_))) {
            Some(target) => LayoutLike::Plain(target.layout().make_fragment_like().or_fail()),
            None => LayoutLike::Tensor(registers_like(&src, dtype, Layout::make_fragment_like)),
        }
    }

    /// New shared memory in a static layout.
    fn _shared_tensor(
        dtype: ElementType, layout: TensorLayout, alignment: u32, swizzle: Option<Swizzle>
    ) {
        dtype.tensor(Tensor::shared_swizzled(layout, dtype.dtype, alignment, swizzle))
    }

    /// Views a tensor's memory as elements of another type. `swizzle_` acts on byte addresses.
    fn recast_tensor(src: Tensor, dtype: ElementType; swizzle_: Option<Swizzle> = None) {
        let tensor = dtype.tensor(src.recast(dtype.dtype));
        tensor.with_pointer(tensor.pointer().with_swizzle(swizzle_.or(src.pointer().swizzle())))
    }

    /// The elements at `index` along a mode and at its own coordinates along the others, as in
    /// `torch.gather`.
    fn gather(input: Tensor, mode: usize, index: Vector) { input.gather(mode, index) }

    /// Stores each element of `data` where `gather` would read it.
    fn scatter(output: Tensor, mode: usize, index: Vector, data: Vector) {
        output.scatter(mode, index, stored(data, output.dtype()))
    }

    /// Moves a tensor's iterator to the element at a coordinate, and keeps its layout.
    fn domain_offset(coord: Slice, tensor: Tensor) {
        tensor.part(|layout| Ok((layout.offset(coord)?, layout.clone())))
    }
}
