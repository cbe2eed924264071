//! Copies whose loads or stores have a memory order, or a cache operator.

use super::runs::{Runs, expect_run};
use crate::control::when;
use crate::gpu::{Access, CacheHints};
use crate::tensor::Addresses;
use crate::trace::build;
use crate::{Memory, Pointer, Vector, ensure};

/// Copies between registers and memory, with one access for each run.
pub(super) fn copy(runs: &Runs, access: Access, hints: CacheHints) {
    let (tensors @ [source, destination], bits) = (runs.tensors, runs.atom.bits()[0]);
    let [is_store, is_load] = tensors.map(|it| it.pointer().memory() == Memory::Register);
    ensure!(
        is_load != is_store && source.dtype() == destination.dtype(),
        Type,
        "a copy with a memory order or a cache mode moves elements of one type between registers \
         and memory, not {source} to {destination}"
    );
    let (memory, registers) = if is_load { (source, destination) } else { (destination, source) };
    let (dtype, addresses) = (memory.dtype(), Addresses::of(memory));
    let (each, size) = ((bits / dtype.bits()).max(1) as usize, addresses.all.len());
    ensure!(
        registers.size().as_static() == Some(size as i64) && size % each == 0,
        Layout,
        "each access moves {each} elements, which does not match {source} to {destination}"
    );
    for (number, first) in (0..size).step_by(each).enumerate() {
        let run = Vec::from_iter(first..first + each);
        expect_run("an access", memory, (&addresses, &run));
        when(runs.mask.as_ref().map_or(true.into(), |mask| mask[number]), || {
            let address = build([], |builder, []| addresses.address(builder, first));
            let pointer = Pointer::new(address, dtype, memory.pointer().memory());
            if is_load {
                let loaded = access.load_with(hints, pointer, each).elements();
                run.iter().zip(&*loaded).for_each(|(&index, &it)| registers.set(index as i64, it));
            } else {
                let values = Vector::from_fn([each], |it| registers.at(run[it] as i64));
                access.store_with(hints, pointer, values);
            }
        });
    }
}
