//! Cuts a thread's part of a copy into the runs of elements that one instruction moves.

use crate::tensor::Addresses;
use crate::trace::with;
use crate::{CopyAtom, DType, Memory, Pred, Tensor, ensure};

/// A copy by instructions that each move one run.
pub(super) struct Runs {
    pub atom: CopyAtom,
    /// The source and the destination.
    pub tensors: [Tensor; 2],
    /// A truth value for each instruction.
    pub mask: Option<Vec<Pred>>,
}

/// One side of an instruction: the addresses of a tensor, and the indices of the run among them.
pub(super) type Side<'a> = (&'a Addresses, &'a [usize]);

/// Checks that one instruction, which messages call `name`, can access these elements of a tensor.
pub(super) fn expect_run(name: &str, tensor: Tensor, (addresses, run): Side<'_>) {
    ensure!(with(|trace| addresses.is_run(trace.builder(), run)), Layout,
        "{name} needs each {} elements of {tensor} side by side and aligned to {} bytes, and that \
         is not proved", run.len(), run.len() * tensor.dtype().bytes() as usize;
        "promise the tensor's alignment and its strides' divisibility, or use a narrower copy");
}

impl Runs {
    /// Packed elements are moved as bytes.
    pub fn new(atom: CopyAtom, tensors: [Tensor; 2], mask: Option<Vec<Pred>>) -> Self {
        if atom.dtype().is_packed() && tensors.iter().all(|it| it.dtype().is_packed()) {
            let atom = CopyAtom::new(atom.op(), DType::U8, atom.bits()[0]);
            return Runs { atom, tensors: tensors.map(Tensor::bytes_in_order), mask };
        }
        Runs { atom, tensors, mask }
    }

    /// Checks the tensors against an instruction between two memories, and calls `issue` with the
    /// source, the destination and the mask's value of each run.
    pub fn for_each(
        &self,
        memories: [Memory; 2],
        issue: impl Fn(Side<'_>, Side<'_>, Option<Pred>),
    ) {
        let Runs { atom, tensors: tensors @ [source, destination], .. } = *self;
        let (name, dtype) = (atom.op().name(), source.dtype());
        ensure!(
            tensors.map(|tensor| tensor.pointer().memory()) == memories,
            Type,
            "{name} copies from {} to {}, not from {source} to {destination}",
            memories[0].name(),
            memories[1].name()
        );
        ensure!(
            dtype == destination.dtype()
                && dtype.element_bits() == atom.dtype().element_bits()
                && dtype != DType::Bool,
            Type,
            "{name} of {} cannot copy {source} to {destination}",
            atom.dtype()
        );
        let has_registers = memories.contains(&Memory::Register);
        ensure!(dtype.bits() <= 32 || !has_registers, Type, "{name} cannot move {dtype}");
        let addresses = tensors.map(Addresses::of);
        let each = atom.bits().map(|bits| (bits / dtype.bits()) as usize);
        let count = addresses[0].all.len() / each[0];
        ensure!((0..2).all(|side| addresses[side].all.len() == count * each[side]), Layout,
            "each {name} takes {} elements and gives {}, which does not match {source} to \
             {destination}",
            each[0], each[1]; "partition both with the same tiled copy, or retile the registers");
        for index in 0..count {
            let runs = each.map(|each| Vec::from_iter(index * each..(index + 1) * each));
            let sides = [0, 1].map(|side| (&addresses[side], &runs[side][..]));
            for side in (0..2).filter(|&side| memories[side] != Memory::Register) {
                expect_run(name, tensors[side], sides[side]);
            }
            issue(sides[0], sides[1], self.mask.as_ref().map(|mask| mask[index]));
        }
    }
}
