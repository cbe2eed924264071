//! Asynchronous stores from registers to the shared memory of a CTA of the cluster (`st.async`).

use ferrocute_ir::DType;

use crate::tensor::Addresses;
use crate::trace::with;
use crate::{Memory, Pointer, Tensor, ensure, isa};

/// Checks that a pointer is in the shared memory of this CTA or of a peer.
pub(crate) fn expect_in_cluster(pointer: Pointer, what: &str) {
    ensure!(
        matches!(pointer.memory(), Memory::Shared | Memory::Cluster),
        Type,
        "{what} must be in the cluster's shared memory, not at {pointer}"
    );
}

/// Stores registers in a CTA's shared memory, `bits` at a time: 32, 64 or 128. The bytes are
/// counted on an mbarrier of that same CTA. [`map_shared_rank`](super::map_shared_rank) gives both addresses in a
/// peer.
pub fn store_async(source: Tensor, destination: Tensor, mbarrier: Pointer, bits: u32) {
    ensure!(matches!(bits, 32 | 64 | 128), Value, "st.async moves 32, 64 or 128 bits, not {bits}");
    expect_in_cluster(destination.pointer(), "the destination of st.async");
    expect_in_cluster(mbarrier, "the mbarrier of st.async");
    let (dtype, size) = (source.dtype(), source.size().expect_static());
    ensure!(
        dtype == destination.dtype() && destination.size().as_static() == Some(size),
        Type,
        "st.async needs one type and one size on both sides, unlike {source} and {destination}"
    );
    if dtype.is_packed() {
        return store_async(source.bytes_in_order(), destination.bytes_in_order(), mbarrier, bits);
    }
    let (each, addresses) = ((bits / dtype.bits()) as usize, Addresses::of(destination));
    ensure!(
        dtype != DType::Bool && each > 0 && addresses.all.len().is_multiple_of(each),
        Layout,
        "{source} is no whole number of stores of {bits} bits"
    );
    let (words, count) = (source.load().reshape(size).bit_cast(DType::U32), bits as usize / 32);
    for (number, words) in words.elements().chunks(count).enumerate() {
        let indices = Vec::from_iter(number * each..(number + 1) * each);
        let address = with(|trace| {
            let is_run = addresses.is_run(trace.builder(), &indices);
            let address = addresses.address(trace.builder(), indices[0]);
            is_run.then(|| trace.scalar(address))
        });
        let Some(address) = address else {
            crate::refuse!(
                Layout,
                "st.async needs each {each} elements of {destination} side by side and aligned to \
                 {} bytes, and that is not proved",
                bits / 8
            )
        };
        isa::st_async(address, words.to_vec(), mbarrier);
    }
}
