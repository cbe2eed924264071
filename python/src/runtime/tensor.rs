//! What `from_dlpack` gives: another library's tensor, and which of its extents and strides are
//! dynamic.

use ferrocute::{DType, Width};
use ferrocute_aot::dlpack_dtype;
use parking_lot::Mutex;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pyo3::{PyTraverseError, PyVisit};

use super::dlpack::{Producer, View};
use super::marks::{Mark, Marks, leading_mode, stride_order};
use super::pointer::{Address, address_space, alignment, space_name};
use super::protocol::TensorArgument;
use super::torch_fake::REFUSAL;
use crate::traced::{Object, extract};

/// Another library's tensor, as an argument. It shares that tensor's memory and keeps it alive.
#[pyclass(module = "ferrocute.cute.runtime", extends = TensorArgument, frozen)]
pub(super) struct RuntimeTensor {
    source: Py<PyAny>,
    _capsule: Option<Py<PyAny>>,
    pub producer: &'static Producer,
    stride_width: Width,
    exported_dtype: DType,
    pub state: Mutex<State>,
}

#[derive(Clone)]
pub(super) struct State {
    pub view: View,
    pub dtype: DType,
    pub marks: Marks,
    /// The order that `mark_compact_shape_dynamic` has used.
    order: Option<Vec<usize>>,
}

impl State {
    /// The memory space and the layout as it is marked, such as `gmem o (?,8):(8,1)`.
    fn marked_layout(&self) -> String {
        let list = |marks: &[Mark]| marks.iter().map(Mark::to_string).collect::<Vec<_>>().join(",");
        let space = space_name(self.view.device_kind());
        format!("{space} o ({}):({})", list(&self.marks.shape), list(&self.marks.strides))
    }
}

impl RuntimeTensor {
    /// All that a program can read of it, which does not include its elements.
    pub fn content(&self) -> String {
        let State { view, dtype, marks, order } = &*self.state.lock();
        let (address, device) = (view.address, view.device);
        let (shape, strides, width) = (&view.shape, &view.strides, self.stride_width);
        format!("{address} {device:?} {shape:?} {strides:?} {width:?} {dtype} {marks:?} {order:?}")
    }

    /// The address of its first element, as a pointer argument.
    fn address(&self) -> Address {
        let State { view, dtype, marks, .. } = &*self.state.lock();
        let spec = ferrocute::PointerSpec::new(*dtype).aligned(marks.alignment);
        Address { value: view.address, spec: spec.on(view.device_kind()) }
    }

    fn check_stride_width(&self, view: &View) -> PyResult<()> {
        let modes = view.shape.iter().zip(&view.strides);
        let span = modes.fold(0_i64, |span, (&extent, &stride)| {
            span.saturating_add(stride.saturating_abs().saturating_mul((extent - 1).max(0)))
        });
        if self.stride_width == Width::I32 && span > i32::MAX.into() {
            let message =
                "the tensor's offsets overflow 32 bits, so `use_32bit_stride` must be off";
            return Err(PyValueError::new_err(message));
        }
        Ok(())
    }
}

/// CuTe DSL's form of some truth values: 1 and 0.
pub(super) fn mask(bits: impl Iterator<Item = bool>) -> Vec<i64> {
    bits.map(i64::from).collect()
}

fn mode_of(view: &View, name: &str, index: i64) -> PyResult<usize> {
    let rank = view.shape.len() as i64;
    let is_mode = (-rank..rank).contains(&index);
    require!(is_mode, PyValueError, "`{name}` is {index}, and the rank is {rank}");
    Ok(index.rem_euclid(rank) as usize)
}

with_properties! { this, py {
    /// The numeric type of its elements.
    dtype => this.state.lock().dtype;
    /// Its actual extents, including those that are marked as dynamic.
    shape => this.state.lock().view.shape.to_vec();
    /// Its actual strides, including those that are marked as dynamic.
    stride => this.state.lock().view.strides.to_vec();
    /// Its actual layout, whatever is marked as dynamic.
    layout => py.import("ferrocute._core._cute")?
        .call_method1("make_layout", (this.shape(py)?, this.stride(py)?))?;
    /// 1 for each extent that may change, and 0 for the others.
    dynamic_shapes_mask => mask(this.state.lock().marks.shape.iter().map(|it| it.is_dynamic()));
    /// 1 for each stride that may change, and 0 for the others.
    dynamic_strides_mask => mask(this.state.lock().marks.strides.iter().map(|it| it.is_dynamic()));
    /// The mode with stride 1, or None.
    leading_dim => leading_mode(&this.state.lock().view);
    /// `gmem` on a GPU, and `generic` on the CPU.
    memspace => address_space(py, this.address().spec.device)?;
    /// The number of bytes that its address is promised to be a multiple of.
    _assumed_align => this.state.lock().marks.alignment;
    /// The address of its first element.
    data_ptr => this.state.lock().view.address;
    /// The pointer to its first element.
    iterator => this.address().into_object(py)?.into_any();
}

impl RuntimeTensor {
    /// Lets every extent and stride change between calls, except for strides of 0 and the stride of
    /// 1 along `leading_dim`. That is by default the last mode with stride 1, where one with more
    /// than one element goes first. Changes this tensor, and gives it.
    #[pyo3(signature = (leading_dim = None))]
    fn mark_layout_dynamic(
        slf: Bound<'_, Self>,
        leading_dim: Option<i64>,
    ) -> PyResult<Bound<'_, Self>> {
        let this = slf.get();
        let mut state = this.state.lock();
        let State { view, marks, .. } = &mut *state;
        this.check_stride_width(view)?;
        let leading = leading_dim.map(|index| mode_of(view, "leading_dim", index)).transpose()?;
        if let Some(mode) = leading.filter(|&it| view.shape[it] != 1 && !view.is_empty()) {
            let stride = view.strides[mode];
            require!(stride == 1, PyValueError,
                "the leading mode {mode} has stride {stride}, not 1");
        }
        let leading = leading.or_else(|| leading_mode(view));
        *marks = Marks::dynamic(view, marks.alignment, leading, this.stride_width);
        drop(state);
        Ok(slf)
    }

    /// Lets one extent of a compact tensor be any multiple of `divisibility`. `stride_order` lists
    /// the modes from the slowest to the fastest. Changes this tensor, and gives it.
    #[pyo3(signature = (mode, stride_order = None, divisibility = 1))]
    fn mark_compact_shape_dynamic(
        slf: Bound<'_, Self>,
        mode: i64,
        stride_order: Option<Vec<usize>>,
        divisibility: u64,
    ) -> PyResult<Bound<'_, Self>> {
        let this = slf.get();
        let mut state = this.state.lock();
        let State { view, marks, order: earlier, .. } = &mut *state;
        this.check_stride_width(view)?;
        let order = stride_order.or(earlier.clone()).unwrap_or_else(|| self::stride_order(view));
        if let Some(earlier) = earlier.as_ref().filter(|&earlier| *earlier != order) {
            let message = format!("the stride order is {order:?}, but was {earlier:?} before");
            return Err(PyValueError::new_err(message));
        }
        let mode = mode_of(view, "mode", mode)?;
        let marked =
            marks.mark_compact_dynamic(view, mode, &order, divisibility, this.stride_width);
        marked.map_err(PyValueError::new_err)?;
        *earlier = Some(order);
        drop(state);
        Ok(slf)
    }

    /// The numeric type of its elements. It can be set to another of the same width, or from 8
    /// bits to 4, which keeps the layout and uses half of the memory.
    #[getter]
    fn element_type<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.dtype(py)
    }

    #[setter]
    fn set_element_type(&self, class: &Object<'_>) -> PyResult<()> {
        let (dtype, old): (DType, _) = (extract(class)?, self.exported_dtype);
        let fits = dtype.bits() == old.bits() && dtype.element_bits() <= old.element_bits();
        let refusal = || exception!(PyTypeError, "elements of {old} cannot be read as {dtype}");
        let new = dlpack_dtype(dtype).filter(|_| fits).ok_or_else(refusal)?;
        let mut state = self.state.lock();
        (state.dtype, state.view.dtype) = (dtype, new);
        Ok(())
    }

    /// A value that is equal for two tensors if a function compiled for one takes the other.
    #[getter(__cache_key__)]
    fn cache_key<'py>(&self, py: Python<'py>) -> PyResult<(Object<'py>, u64, String)> {
        let class = self.element_type(py)?;
        let state = self.state.lock();
        Ok((class, state.marks.alignment, state.marked_layout()))
    }

    fn __repr__(&self) -> String {
        let state = self.state.lock();
        format!("Tensor<0x{:016x}@{}>", state.view.address, state.marked_layout())
    }

    #[pyo3(signature = (**keywords))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        require!(self.state.lock().view.fake.is_none(), PyBufferError, "it {REFUSAL}");
        let is_as_exported = self.state.lock().dtype == self.exported_dtype;
        require!(is_as_exported, PyBufferError, "its `element_type` has been changed");
        self.source.bind(py).call_method("__dlpack__", (), keywords)
    }

    fn __dlpack_device__(&self) -> (u32, i32) {
        let device = self.state.lock().view.device;
        (device.device_type, device.device_id)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.source)
    }
}}

/// Wraps a DLPack tensor without copying it. Its layout is static until it is marked.
///
/// `assumed_align` promises that its address is a multiple of so many bytes, and
/// `use_32bit_stride` that its dynamic strides fit 32 bits. The last two options change nothing:
/// there is one calling convention, and `TFloat32` is held as `Float32`.
#[pyfunction]
#[pyo3(signature = (
    tensor_dlpack, assumed_align = None, use_32bit_stride = false, *,
    enable_tvm_ffi = false, force_tf32 = false,
))]
pub(super) fn from_dlpack<'py>(
    tensor_dlpack: &Object<'py>,
    assumed_align: Option<u64>,
    use_32bit_stride: bool,
    enable_tvm_ffi: bool,
    force_tf32: bool,
) -> PyResult<Bound<'py, RuntimeTensor>> {
    let _ = (enable_tvm_ffi, force_tf32);
    let Some(producer) = Producer::of(tensor_dlpack)? else {
        let class = tensor_dlpack.get_type().name()?;
        return Err(exception!(PyTypeError, "from_dlpack needs a DLPack tensor, not {class}"));
    };
    let (view, capsule) = producer.read(tensor_dlpack)?;
    let dtype = view.element_type()?;
    let address = if view.is_empty() { 0 } else { view.address };
    let stride_width = if use_32bit_stride { Width::I32 } else { Width::I64 };
    let marks = Marks::fixed(&view, alignment(dtype, assumed_align, address)?, stride_width);
    let tensor = RuntimeTensor {
        source: tensor_dlpack.clone().unbind(),
        _capsule: capsule.map(Bound::unbind),
        producer,
        stride_width,
        exported_dtype: dtype,
        state: Mutex::new(State { view, dtype, marks, order: None }),
    };
    Bound::new(tensor_dlpack.py(), TensorArgument::initializer().add_subclass(tensor))
}
