//! Copies whose loads or stores have a memory order, or a rule of the caches.

use crate::control::when;
use crate::gpu::{Access, CacheHints};
use crate::tensor::Places;
use crate::trace::with;
use crate::{Memory, Pointer, Pred, Tensor, Vector, ensure};

/// Copies with one access for each `bits`. A mask has a truth value for each access.
pub(super) fn copy(
    access: Access,
    hints: CacheHints,
    bits: u32,
    tensors: [Tensor; 2],
    mask: Option<&[Pred]>,
) {
    let [source, destination] = tensors;
    let [is_store, is_load] = tensors.map(|it| it.pointer().memory() == Memory::Register);
    ensure!(
        is_load != is_store && source.dtype() == destination.dtype(),
        Type,
        "a copy with a memory order or a cache mode moves elements of one type between registers \
         and memory, not {source} to {destination}"
    );
    let (memory, registers) = if is_load { (source, destination) } else { (destination, source) };
    let (dtype, places) = (memory.dtype(), Places::of(memory));
    let (each, size) = ((bits / dtype.bits()).max(1) as usize, places.all.len());
    ensure!(
        registers.size().as_static() == Some(size as i64) && size % each == 0,
        Layout,
        "each access moves {each} elements, which does not match {source} to {destination}"
    );
    for (number, first) in (0..size).step_by(each).enumerate() {
        let run = Vec::from_iter(first..first + each);
        ensure!(with(|trace| places.is_run(trace.builder(), &run)), Layout,
            "an access needs each {each} elements of {memory} side by side and aligned to {} \
             bytes, and that is not proved", bits / 8;
            "promise the tensor's alignment and its strides' divisibility, or use a narrower copy");
        when(mask.map_or(true.into(), |mask| mask[number]), || {
            let address = with(|trace| {
                let address = places.address(trace.builder(), first);
                trace.scalar(address)
            });
            let pointer = Pointer::new(address, dtype, memory.pointer().memory());
            if is_load {
                let loaded = access.load_with(hints, pointer, each).elements();
                run.iter().zip(&*loaded).for_each(|(&index, &it)| registers.set(index as i64, it));
            } else {
                access.store_with(
                    hints,
                    pointer,
                    Vector::from_fn([each], |it| registers.at(run[it] as i64)),
                );
            }
        });
    }
}
