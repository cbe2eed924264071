//! Tensors that borrow slices and device buffers.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::slice;

use ferrocute_aot::dlpack_dtype;
use ferrocute_ffi::{DLDataType, DLDevice, DLDeviceType, DLTensor};
use ferrocute_ir::DType;

use super::{DeviceBuffer, Error};

mod sealed {
    pub trait Sealed: zerocopy::FromBytes + zerocopy::IntoBytes + zerocopy::Immutable {}
}

/// A Rust type of tensor elements. Any bits are a value of it, so `bool` is not one: see
/// [`Tensor::reinterpret`].
pub trait Element: Copy + Default + sealed::Sealed + 'static {
    /// Its type in a signature.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => {$(
        impl sealed::Sealed for $rust {}

        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}
elements! {
    i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32, u64 => U64,
    half::f16 => F16, half::bf16 => BF16, f32 => F32, f64 => F64
}

/// Borrowed elements: a slice, an array, a vector or a [`DeviceBuffer`]. A function can write them
/// only if they are borrowed mutably.
#[derive(Debug)]
pub struct Memory<'a> {
    start: *mut c_void,
    length: usize,
    dtype: DType,
    device: DLDevice,
    is_writable: bool,
    borrow: PhantomData<&'a mut ()>,
}

impl Memory<'_> {
    /// Elements that are only read, on a GPU or else on the CPU.
    fn new<T: Element>(start: *const T, length: usize, gpu: Option<i32>) -> Self {
        let device = match gpu {
            Some(device_id) => DLDevice { device_type: DLDeviceType::kDLCUDA, device_id },
            None => DLDevice { device_type: DLDeviceType::kDLCPU, device_id: 0 },
        };
        let start = std::ptr::with_exposed_provenance_mut(start.expose_provenance());
        Memory { start, length, dtype: T::DTYPE, device, is_writable: false, borrow: PhantomData }
    }
}

macro_rules! host_memory {
    ($($source:ty $(where $length:ident)?),*) => {$(
        impl<'a, T: Element $(, const $length: usize)?> From<&'a $source> for Memory<'a> {
            fn from(data: &'a $source) -> Self {
                Memory::new(data.as_ptr(), data.len(), None)
            }
        }

        impl<'a, T: Element $(, const $length: usize)?> From<&'a mut $source> for Memory<'a> {
            fn from(data: &'a mut $source) -> Self {
                let length = data.len();
                Memory { is_writable: true, ..Memory::new(data.as_mut_ptr(), length, None) }
            }
        }
    )*};
}
host_memory!([T], Vec<T>, [T; N] where N);

impl<'a, T: Element> From<&'a DeviceBuffer<T>> for Memory<'a> {
    fn from(buffer: &'a DeviceBuffer<T>) -> Self {
        Memory::new(buffer.as_ptr(), buffer.len(), Some(buffer.device().ordinal()))
    }
}

impl<'a, T: Element> From<&'a mut DeviceBuffer<T>> for Memory<'a> {
    fn from(buffer: &'a mut DeviceBuffer<T>) -> Self {
        Memory { is_writable: true, ..Memory::from(&*buffer) }
    }
}

/// A shape and strides over borrowed memory, which holds every element that they reach.
#[derive(Debug)]
pub struct Tensor<'a> {
    data: *mut c_void,
    byte_offset: u64,
    dtype: DLDataType,
    device: DLDevice,
    shape: Vec<i64>,
    /// `None` stands for row-major.
    strides: Option<Vec<i64>>,
    pub(super) is_writable: bool,
    borrow: PhantomData<&'a mut ()>,
}

impl<'a> Tensor<'a> {
    /// A compact row-major tensor at the start of some memory.
    pub fn new(memory: impl Into<Memory<'a>>, shape: &[usize]) -> Result<Self, Error> {
        let (mut strides, mut stride) = (vec![0; shape.len()], 1_isize);
        for (mode, &extent) in shape.iter().enumerate().rev() {
            strides[mode] = stride;
            stride = stride.saturating_mul(extent.try_into().unwrap_or(isize::MAX));
        }
        Self::strided(memory, 0, shape, &strides)
    }

    /// A tensor whose first element is at `offset`. The offset and the strides count elements.
    pub fn strided(
        memory: impl Into<Memory<'a>>,
        offset: usize,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self, Error> {
        let Memory { start, length, dtype, device, is_writable, borrow } = memory.into();
        let refuse = |problem: &str| {
            Error::Value(format!(
                "shape {shape:?} and strides {strides:?} at offset {offset} {problem}"
            ))
        };
        if shape.len() != strides.len() {
            return Err(refuse("differ in rank"));
        }
        let extents = shape.iter().map(|&extent| i64::try_from(extent));
        let extents = extents.collect::<Result<_, _>>().map_err(|_| refuse("are too large"))?;
        let (mut lowest, mut highest) = (offset as i128, offset as i128);
        for (&extent, &stride) in shape.iter().zip(strides) {
            let span = (extent as i128 - 1) * stride as i128;
            lowest = lowest.saturating_add(span.min(0));
            highest = highest.saturating_add(span.max(0));
        }
        if offset > length || (!shape.contains(&0) && (lowest < 0 || highest >= length as i128)) {
            return Err(refuse(&format!("reach outside the {length} elements of their memory")));
        }
        Ok(Tensor {
            data: start,
            byte_offset: offset as u64 * u64::from(dtype.bytes()),
            dtype: dlpack_dtype(dtype).expect("DLPack has every `Element`"),
            device,
            shape: extents,
            strides: Some(strides.iter().map(|&stride| stride as i64).collect()),
            is_writable,
            borrow,
        })
    }

    /// A tensor that belongs to someone else. It counts as writable.
    ///
    /// # Safety
    /// `tensor` must be valid. Its elements must stay so until the kernels that are given it end,
    /// and be writable if those write them.
    pub unsafe fn from_dlpack(tensor: &DLTensor) -> Self {
        let &DLTensor { data, device, ndim, dtype, shape, strides, byte_offset } = tensor;
        let copy = |modes: *mut i64| match ndim {
            ..=0 => Vec::new(),
            // SAFETY: a valid tensor has `ndim` extents, and as many strides unless they are null.
            _ => unsafe { slice::from_raw_parts(modes, ndim as usize) }.to_vec(),
        };
        let (shape, strides) = (copy(shape), (!strides.is_null()).then(|| copy(strides)));
        let borrow = PhantomData;
        Tensor { data, byte_offset, dtype, device, shape, strides, is_writable: true, borrow }
    }

    /// Reads the elements as another type of equal width, such as `u8` as `bool`.
    /// For a packed type each byte is a pair, and a function sees twice as many elements.
    pub fn reinterpret(self, dtype: DType) -> Result<Self, Error> {
        let bits = u32::from(self.dtype.bits) * u32::from(self.dtype.lanes);
        match dlpack_dtype(dtype) {
            Some(mut new) if dtype.bits() == bits => {
                new.lanes = (bits / dtype.element_bits()) as u16;
                Ok(Tensor { dtype: new, ..self })
            }
            _ => Err(Error::Type(format!("elements of {bits} bits cannot be read as {dtype}"))),
        }
    }

    /// Borrows the tensor as a read-only one.
    pub fn view(&self) -> Tensor<'_> {
        let (shape, strides) = (self.shape.clone(), self.strides.clone());
        Tensor { shape, strides, is_writable: false, ..*self }
    }

    /// Its DLPack form, which points into it.
    pub fn as_dlpack(&self) -> DLTensor {
        let strides = self.strides.as_ref().map_or(std::ptr::null(), Vec::as_ptr);
        DLTensor {
            data: self.data,
            device: self.device,
            ndim: self.shape.len().try_into().unwrap_or(i32::MAX),
            dtype: self.dtype,
            shape: self.shape.as_ptr().cast_mut(),
            strides: strides.cast_mut(),
            byte_offset: self.byte_offset,
        }
    }
}
