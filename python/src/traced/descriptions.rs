//! Descriptions for TMA that a kernel changes, and the search for a grouped GEMM's tile.

use ferrocute::control::when;
use ferrocute::gpu::CachePolicy;
use ferrocute::mbarrier::Mbarrier;
use ferrocute::tma::{self, TensorMapOptions, TmaDescriptor};

use ferrocute::{Int, Pointer, Pred, Tensor, ensure, gpu};
use pyo3::prelude::*;

use super::tma::TmaAtom;
use super::{FromPython, Object, OrRaise};

impl<'py> FromPython<'py> for TmaDescriptor {
    fn from_python(object: &Object<'py>) -> Self {
        TmaDescriptor::at(Pointer::from_python(object))
    }
}

fn in_warp(warp: Int, work: impl FnOnce()) {
    when(gpu::warp_uniform(gpu::warp_idx()).equal(warp), work);
}

functions! { register, py;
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

    /// Copies an atom's description to global or shared memory.
    fn copy_tensormap(tma_atom: TmaAtom, tensormap_ptr: TmaDescriptor) {
        tensormap_ptr.copy_from(tma_atom.tma)
    }

    /// Points a copy of an atom's description at another tensor.
    fn update_tma_descriptor(tma_atom: TmaAtom, gmem_tensor: Tensor, tma_desc_ptr: TmaDescriptor) {
        tma_atom.point(tma_desc_ptr, gmem_tensor)
    }

    /// Lets the thread's later copies see a description that has been released.
    fn fence_tma_desc_acquire(tma_desc_ptr: TmaDescriptor) { tma_desc_ptr.acquire() }

    /// Releases the descriptions that the thread has changed in global memory.
    fn fence_tma_desc_release() { TmaDescriptor::release() }

    /// A whole warp copies a description from shared to global memory, and releases it.
    fn cp_fence_tma_desc_release(tma_desc_global_ptr: TmaDescriptor, tma_desc_shared_ptr: TmaDescriptor) {
        tma_desc_global_ptr.copy_and_release(tma_desc_shared_ptr)
    }

    /// `copy_tensormap` in one warp of the block.
    fn init_description(atom: TmaAtom, place: TmaDescriptor, warp: Int) {
        in_warp(warp, || place.copy_from(atom.tma));
        gpu::sync_warp()
    }

    /// One warp of the block points descriptions at tensors and releases them. It changes them in
    /// place, or else changes the `staged` ones in shared memory and copies those.
    fn update_descriptions(
        atoms: Vec<TmaAtom>, tensors: Vec<Tensor>, places: Vec<TmaDescriptor>, warp: Int,
        staged: Option<Vec<TmaDescriptor>>
    ) {
        let changed = staged.as_ref().unwrap_or(&places);
        let counts = [atoms.len(), tensors.len(), places.len(), changed.len()];
        ensure!(counts == [atoms.len(); 4], Value,
            "each atom needs one tensor and one description, and their numbers are {counts:?}");
        let change = || {
            for ((atom, &tensor), &place) in atoms.iter().zip(&tensors).zip(changed) {
                atom.point(place, tensor);
            }
        };
        in_warp(warp, || match &staged {
            Some(staged) => {
                change();
                TmaDescriptor::wait_for_stores();
                places.iter().zip(staged).for_each(|(place, &staged)| place.copy_and_release(staged));
            }
            None => {
                TmaDescriptor::wait_for_stores();
                change();
                gpu::sync_warp();
                TmaDescriptor::release();
            }
        })
    }

    /// Holds for one thread of the warp.
    fn elected() { gpu::elect_one() }

    /// Calls a function in a branch that one thread of the warp takes.
    fn in_elected_thread(body: Object<'py>) {
        when(gpu::elect_one(), || drop(body.call0().or_raise()))
    }

    /// Where the condition holds, loads the box at TMA's own coordinates.
    fn load_box(
        condition: Pred, description: TmaDescriptor, coordinates: Vec<Int>, shared: Pointer,
        barrier: Mbarrier, blocks: Option<Int>;
        im2col_offsets: Vec<Int> = vec![], cache_policy: Option<CachePolicy> = None
    ) {
        when(condition, || {
            let offsets = &im2col_offsets;
            description.load_box_with(&coordinates, offsets, shared, barrier, blocks, cache_policy)
        })
    }
}
