//! TMA copies as atoms, with CuTe DSL's conventions: a whole warp calls each copy.

use ferrocute_layout::{Tile, Tiler, Tree};

use crate::atom::CopyFields;
use crate::control::when;
use crate::gpu::{elect_active, elect_one, sync_warp};
use crate::tma::{InternalType, Tma, TmaDescriptor, TmaOptions, Window};
use crate::{Arithmetic, ComposedLayout, CopyAtom, CopyOp, Int, OrFail, Tensor, ensure};

/// What a TMA atom's instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TmaOp {
    /// Loads a tile into this CTA.
    Load,
    /// Loads this CTA's share of a tile into several CTAs.
    Multicast,
    /// Stores a tile. With an operation, it combines each element with the one that is there.
    Store(Option<Arithmetic>),
}

/// A tensor map, and the instruction that copies its tiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TmaAtom {
    /// The tensor map.
    pub tma: Tma,
    /// The instruction.
    pub op: TmaOp,
}

impl TmaAtom {
    /// Makes the atom of a tiled tensor map, or with `windows` of an im2col one, in host code. The
    /// arguments are those of [`Tma::new`], except that `shared` may have a last mode of stages and
    /// that a swizzle with the base 4 acts on bytes.
    pub fn new(
        op: TmaOp,
        tensor: Tensor,
        mut shared: ComposedLayout,
        tiler: Tiler<Int>,
        windows: Option<&[Window]>,
        ctas: i64,
        internal_type: Option<InternalType>,
    ) -> Self {
        let dtype = tensor.dtype();
        ensure!(
            ctas == 1 || op == TmaOp::Multicast,
            Value,
            "only a multicast operation takes a `num_multicast` of {ctas}"
        );
        ensure!(
            !dtype.is_packed()
                || !matches!(internal_type, Some(InternalType::Plain(it)) if it.element_bits() == 8),
            Unsupported,
            "an 8-bit `internal_type` unpacks each {dtype} into a byte, which needs Blackwell"
        );
        if shared.swizzle.base() == 4 {
            shared.swizzle = shared.swizzle.recast(dtype.element_bits(), 8).or_fail();
        }
        let rank = if let Tree::Leaf(Tile::Layout(it)) = &tiler { it.rank() } else { tiler.rank() };
        if shared.layout.rank() == rank + 1 {
            shared.layout = shared.layout.select(&Vec::from_iter(0..rank)).or_fail();
        }
        let options = TmaOptions { internal_type, coalesces: true };
        let tma = match windows {
            None => Tma::with_options(tensor, &shared, tiler, ctas, options),
            Some(windows) => Tma::im2col(tensor, windows, &shared, tiler, ctas, internal_type),
        };
        TmaAtom { tma, op }
    }

    /// This as a copy atom, whose one instruction moves a box.
    pub fn copy_atom(self, dtype: crate::DType) -> CopyAtom {
        CopyAtom::new(CopyOp::Tma(self), dtype, self.tma.box_size() as u32 * dtype.element_bits())
    }

    /// Points a copy of the atom's descriptor at another tensor.
    pub fn replace_tensor(self, descriptor: TmaDescriptor, tensor: Tensor) {
        descriptor.replace_tensor(self.tma, tensor, matches!(self.op, TmaOp::Store(_)));
    }

    /// One thread of the warp copies slices of what [`Tma::partition`] returned.
    pub(in crate::atom) fn copy(self, fields: CopyFields, from: Tensor, to: Tensor) {
        let tma = fields.tma_desc_ptr.map_or(self.tma, |it| self.tma.with_descriptor(it));
        let tma = fields.hints.policy.map_or(tma, |it| tma.with_cache_policy(it));
        // Programs give every load a mask, which means nothing to one that is no multicast.
        let mask = fields.mcast_mask.filter(|_| self.op == TmaOp::Multicast);
        // A plain store can be repeated, so programs also call it from a part of a warp.
        let elected = if self.op == TmaOp::Store(None) { elect_active() } else { elect_one() };
        when(elected, || match self.op {
            TmaOp::Store(op) => tma.store_partition(op, from, to),
            TmaOp::Load | TmaOp::Multicast => {
                let barrier = CopyOp::Tma(self).needs("tma_bar_ptr", fields.tma_bar_ptr);
                tma.load_partition(mask, from, to, barrier);
            }
        });
    }
}

/// A warp waits for its stores, points each atom's descriptor in global memory at a tensor, and
/// releases them. It changes them in place, or changes the `staged` ones in shared memory and
/// copies those.
pub fn update_descriptors(
    atoms: &[TmaAtom],
    tensors: &[Tensor],
    descriptors: &[TmaDescriptor],
    staged: Option<&[TmaDescriptor]>,
) {
    let changed = staged.unwrap_or(descriptors);
    let counts = [atoms.len(), tensors.len(), descriptors.len(), changed.len()];
    ensure!(
        counts == [atoms.len(); 4],
        Value,
        "each atom needs one tensor and one descriptor, and their numbers are {counts:?}"
    );
    let replace = || (0..atoms.len()).for_each(|i| atoms[i].replace_tensor(changed[i], tensors[i]));
    if let Some(staged) = staged {
        replace();
        TmaDescriptor::wait_for_stores();
        descriptors.iter().zip(staged).for_each(|(to, &from)| to.copy_and_release(from));
    } else {
        TmaDescriptor::wait_for_stores();
        replace();
        sync_warp();
        TmaDescriptor::release();
    }
}
