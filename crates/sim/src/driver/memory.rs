//! The memory that a thread's launches may touch.

use std::cell::RefCell;
use std::ffi::CStr;

use ferrocute_ffi::{DLTensor, MemoryRegion};

use super::status::guard;
use crate::elements::Elements;
use crate::region::Region;

/// A region, with copies of what it points to.
struct OwnedRegion(MemoryRegion, String, Option<Elements>);

thread_local! {
    static REGIONS: RefCell<Vec<OwnedRegion>> = const { RefCell::new(Vec::new()) };
}

/// # Safety
///
/// `regions` is null or points to `count` regions, whose names are null or C strings and whose
/// tensors are null or whole. Their memory stays valid for the launches that this thread makes
/// until it calls this again.
pub unsafe extern "C" fn set_memory(regions: *const MemoryRegion, count: usize) {
    guard(|| {
        let copies = (0..if regions.is_null() { 0 } else { count }).map(|i| {
            // SAFETY: the caller passes `count` regions.
            let region = unsafe { regions.add(i).read() };
            let tensor: *const DLTensor =
                std::ptr::with_exposed_provenance((region.flags & MemoryRegion::TENSOR) as usize);
            // SAFETY: a tensor that is not null is whole.
            let elements = unsafe { tensor.as_ref().map(|tensor| Elements::of(tensor)) };
            // SAFETY: a name that is not null is a C string.
            let name = (!region.name.is_null()).then(|| unsafe { CStr::from_ptr(region.name) });
            let name =
                name.map_or_else(|| format!("argument {i}"), |it| it.to_string_lossy().into());
            OwnedRegion(region, name, elements)
        });
        REGIONS.set(copies.collect());
        Ok(())
    });
}

pub fn with_regions<R>(f: impl FnOnce(&[Region]) -> R) -> R {
    REGIONS.with_borrow(|regions| {
        let regions = regions.iter().map(|OwnedRegion(raw, name, elements)| {
            let bytes = (raw.flags & MemoryRegion::UNKNOWN_EXTENT == 0).then_some(raw.bytes);
            let writable = raw.flags & MemoryRegion::READ_ONLY == 0;
            // SAFETY: the caller of `set_memory` promised that this memory is valid.
            unsafe { Region::from_raw(name, raw.start, bytes, writable) }.of(elements.as_ref())
        });
        f(&regions.collect::<Vec<_>>())
    })
}
