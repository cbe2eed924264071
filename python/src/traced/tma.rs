//! TMA atoms, their partitions, and the descriptors that a kernel changes.

use ferrocute::atom::sm90::{self, TmaAtom};
use ferrocute::control::when;
use ferrocute::gpu::{self, CacheHints, CachePolicy};
use ferrocute::mbarrier::Mbarrier;
use ferrocute::tma::{self, InternalType, TensorMapOptions, TmaDescriptor, Window};
use ferrocute::{
    CopyOp, DType, Int, IntTuple, Layout, LayoutLike, OrFail, Pointer, Pred, Tensor, ensure,
};
use pyo3::prelude::*;

use super::convert::{Tiles, mismatch};
use super::copy::Atom;
use super::layout::as_layout;
use super::operation::tma_op;
use super::{FromPython, Object, OrRaise};

impl<'py> FromPython<'py> for TmaAtom {
    fn from_python(object: &Object<'py>) -> Self {
        let CopyOp::Tma(atom) = Atom::from_python(object).atom.op() else {
            mismatch("a TMA atom", object)
        };
        atom
    }
}

impl<'py> FromPython<'py> for TmaDescriptor {
    fn from_python(object: &Object<'py>) -> Self {
        TmaDescriptor::at(Pointer::from_python(object))
    }
}

impl<'py> FromPython<'py> for InternalType {
    fn from_python(class: &Object<'py>) -> Self {
        match class.getattr("__name__").is_ok_and(|it| it.to_string() == "TFloat32") {
            true => InternalType::Tf32,
            false => InternalType::Plain(DType::from_python(class)),
        }
    }
}

/// The windows of the corners, paddings, traversal strides, first offsets and dilations that CuTe
/// takes. Each has a number for each spatial mode, or is `None` for a filter of one position.
fn windows(count: usize, given: [Option<Vec<Int>>; 7]) -> Vec<Window> {
    let lists = given.iter().flatten();
    ensure!(
        lists.clone().all(|it| it.len() == count),
        Value,
        "im2col needs {count} numbers in each list, one for each spatial mode, unlike {:?}",
        Vec::from_iter(lists)
    );
    let window = |axis: usize| {
        let at =
            |list: usize, default: i64| given[list].as_ref().map_or(default.into(), |it| it[axis]);
        Window::between([at(0, 0), at(1, 0)], [at(2, 0), at(3, 0)], [at(4, 1), at(5, 0), at(6, 1)])
    };
    (0..count).map(window).collect()
}

fn in_warp(warp: Int, work: impl FnOnce()) {
    when(gpu::warp_uniform(gpu::warp_idx()).equal(warp), work);
}

functions! { register, py;
    /// Returns the atom of a tiled tensor map, or with the `geometry` of `make_im2col_tma_atom` of
    /// an im2col one, and the tensor's coordinates.
    fn make_tma_atom(
        op: Object<'py>, tensor: Tensor, smem_layout: Object<'py>, tiler: Tiles, ctas: i64,
        internal_type: Option<InternalType>; geometry: Option<[Option<Vec<Int>>; 7]> = None
    ) {
        let instruction = tma_op(&op, geometry.is_some());
        let shared = match as_layout(&smem_layout) {
            Some(LayoutLike::Plain(layout)) => ferrocute::swizzled([0, 4, 3], layout),
            Some(LayoutLike::Composed(layout)) => layout,
            _ => mismatch("a layout of shared memory", &smem_layout),
        };
        let windows = geometry.map(|it| windows(tensor.layout().leaves().count().saturating_sub(2), it));
        let atom = TmaAtom::new(instruction, tensor, shared, tiler, windows.as_deref(), ctas, internal_type);
        (Atom::new(op, atom.copy_atom(tensor.dtype()), CacheHints::default()), atom.tma.coordinates())
    }

    /// The parts of a tensor in shared memory and of one or several tensors of coordinates that the
    /// CTA at `cta_coord` copies, among those that share a tile. Mode 0 of each is one tile.
    fn tma_partition(
        atom: TmaAtom, cta_coord: IntTuple, cta_layout: Layout,
        smem_tensor: Tensor, gmem_tensor: Vec<Tensor>
    ) {
        ensure!(
            cta_layout.size().as_static() == Some(atom.tma.ctas()),
            Value,
            "this atom shares each tile among {} CTAs, not among {cta_layout}",
            atom.tma.ctas()
        );
        let share = cta_layout.at(cta_coord).or_fail();
        let parts = gmem_tensor.into_iter().map(|it| atom.tma.partition(share, smem_tensor, it));
        let (shared, tiles): (Vec<_>, Vec<_>) = parts.unzip();
        Vec::from_iter(shared.into_iter().take(1).chain(tiles))
    }

    /// One thread of the warp starts to bring a slice of a partition into the L2 cache.
    fn prefetch(atom: TmaAtom, src: Tensor) {
        when(gpu::elect_one(), || atom.tma.prefetch_partition(src))
    }

    /// Starts to fetch an atom's descriptor, ahead of its first copy.
    fn prefetch_descriptor(tma_atom: TmaAtom) { tma_atom.tma.prefetch() }

    /// The generic address of an atom's tensor map.
    fn tensor_map_address(tma_atom: TmaAtom) { tma_atom.tma.tensor_map_address() }

    /// The address of the tensor map of boxes of a tensor whose contiguous mode comes first. With
    /// a lower and an upper corner it is for im2col, and the box is its channels and its pixels.
    fn encode_tensor_map(
        tensor: Tensor, box_dims: Vec<u32>, swizzle_bytes: u32, element_strides: Vec<u32>,
        interleave_bytes: u32, l2_promotion_bytes: u32, fills_nan: bool, rounds_to_tf32: bool,
        flushes_subnormals: bool, corners: Vec<Vec<Int>>
    ) {
        let options = TensorMapOptions {
            rounds_to_tf32, flushes_subnormals, element_strides, interleave_bytes,
            l2_promotion_bytes, fills_nan, is_im2col: false,
        };
        match (&corners[..], &box_dims[..]) {
            ([lower, upper], &[channels, pixels]) => {
                tma::encode_im2col(tensor, [lower, upper], [channels, pixels], swizzle_bytes, options)
            }
            _ => tma::encode_tiled(tensor, box_dims, swizzle_bytes, options),
        }
    }

    /// Copies an atom's descriptor to global or shared memory.
    fn copy_tensormap(tma_atom: TmaAtom, tensormap_ptr: TmaDescriptor) {
        tensormap_ptr.copy_from(tma_atom.tma)
    }

    /// Points a copy of an atom's descriptor at another tensor.
    fn update_tma_descriptor(tma_atom: TmaAtom, gmem_tensor: Tensor, tma_desc_ptr: TmaDescriptor) {
        tma_atom.replace_tensor(tma_desc_ptr, gmem_tensor)
    }

    /// Lets the thread's later copies see a descriptor that has been released.
    fn fence_tma_desc_acquire(tma_desc_ptr: TmaDescriptor) { tma_desc_ptr.acquire() }

    /// Releases the descriptors that the thread has changed in global memory.
    fn fence_tma_desc_release() { TmaDescriptor::release() }

    /// A whole warp copies a descriptor from shared to global memory, and releases it.
    fn cp_fence_tma_desc_release(tma_desc_global_ptr: TmaDescriptor, tma_desc_shared_ptr: TmaDescriptor) {
        tma_desc_global_ptr.copy_and_release(tma_desc_shared_ptr)
    }

    /// One warp of the CTA copies an atom's descriptor to global or shared memory.
    fn init_descriptor(atom: TmaAtom, descriptor: TmaDescriptor, warp: Int) {
        in_warp(warp, || descriptor.copy_from(atom.tma));
        gpu::sync_warp()
    }

    /// One warp of the CTA points descriptors at tensors and releases them. It changes them in
    /// place, or else changes the `staged` ones in shared memory and copies those.
    fn update_descriptors(
        atoms: Vec<TmaAtom>, tensors: Vec<Tensor>, descriptors: Vec<TmaDescriptor>, warp: Int,
        staged: Option<Vec<TmaDescriptor>>
    ) {
        in_warp(warp, || sm90::update_descriptors(&atoms, &tensors, &descriptors, staged.as_deref()))
    }

    /// Calls a function in a branch that one thread of the warp takes.
    fn in_elected_thread(body: Object<'py>) {
        when(gpu::elect_one(), || drop(body.call0().or_raise()))
    }

    /// Where the condition holds, loads the box at TMA's own coordinates.
    fn load_box(
        condition: Pred, descriptor: TmaDescriptor, coordinates: Vec<Int>, shared: Pointer,
        barrier: Mbarrier, mcast_mask: Option<Int>;
        im2col_offsets: Vec<Int> = vec![], cache_policy: Option<CachePolicy> = None
    ) {
        when(condition, || {
            let offsets = &im2col_offsets;
            descriptor.load_at(&coordinates, offsets, shared, barrier, mcast_mask, cache_policy)
        })
    }
}
