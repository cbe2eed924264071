//! The memory that a kernel may touch.

use std::marker::PhantomData;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::elements::Elements;

/// An argument's memory, which kernels address as global memory. Faults quote its name.
#[derive(Clone, Copy, Debug)]
pub struct Region<'a> {
    pub(crate) name: &'a str,
    pub(crate) start: u64,
    /// Absent behind a raw pointer.
    pub(crate) bytes: Option<u64>,
    pub(crate) writable: bool,
    pub(crate) elements: Option<&'a Elements>,
    /// Copies of a region share mutable memory, so they stay on one thread.
    borrow: PhantomData<&'a std::cell::Cell<u8>>,
}

impl<'a> Region<'a> {
    /// Memory that kernels may read and write.
    pub fn new<T: FromBytes + IntoBytes>(name: &'a str, data: &'a mut [T]) -> Self {
        let bytes = size_of_val(data) as u64;
        let start = data.as_mut_ptr().expose_provenance() as u64;
        // SAFETY: the slice is borrowed exclusively for 'a, and all bytes are valid for `T`.
        unsafe { Region::from_raw(name, start, Some(bytes), true) }
    }

    /// Memory that kernels may only read.
    pub fn read_only<T: IntoBytes + Immutable>(name: &'a str, data: &'a [T]) -> Self {
        let start = data.as_ptr().expose_provenance() as u64;
        // SAFETY: the slice is borrowed for 'a, and has no padding.
        unsafe { Region::from_raw(name, start, Some(size_of_val(data) as u64), false) }
    }

    /// Memory at an address. Without a size, it reaches as far in both directions as the process
    /// has memory mapped without a gap.
    ///
    /// # Safety
    ///
    /// During each launch the memory must be valid for reads, and if `writable` for writes of any
    /// bytes. Without a size, that must hold for the mapped bytes which the kernel touches.
    pub unsafe fn from_raw(name: &'a str, start: u64, bytes: Option<u64>, writable: bool) -> Self {
        Region { name, start, bytes, writable, elements: None, borrow: PhantomData }
    }

    /// Says that the memory holds the elements of a tensor.
    pub(crate) fn of(self, elements: Option<&'a Elements>) -> Self {
        Region { elements, ..self }
    }

    pub(crate) fn contains(&self, address: u64) -> bool {
        self.bytes.is_some_and(|bytes| address.wrapping_sub(self.start) < bytes)
    }

    /// The address of the first byte, to give to a kernel.
    pub fn address(&self) -> u64 {
        self.start
    }
}
