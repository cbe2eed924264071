//! The functions of `cute.arch` for indices, barriers, shuffles, votes and bits that convert their
//! arguments before they reach the tracer. Those that are a row each come from `instructions`.

use ferrocute::gpu::{self, Lanes, MemoryScope, Shuffle};
use ferrocute::math::{self, Function};
use ferrocute::promotion::assign;
use ferrocute::tensor_ssa::elementwise;
use ferrocute::{Arch, DType, Dim3, Elements, Int, Number};
use ferrocute::{Pointer, Pred, Scalar, Vector, isa, refuse};
use pyo3::prelude::*;

use super::{FromPython, Object, ToPython};

/// Three `Int32`, even where the launch fixes them.
impl<'py> ToPython<'py> for Dim3 {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        <[Int; 3]>::from(self).map(|axis| Scalar::extent(axis.to_scalar())).to_vec().into_python(py)
    }
}

/// The low 32 bits of an integer.
#[derive(Clone, Copy)]
struct Word(Scalar);

impl<'py> FromPython<'py> for Word {
    fn from_python(object: &Object<'py>) -> Self {
        Word(Int::from_python(object).to(DType::U32))
    }
}

impl<'py> FromPython<'py> for Lanes {
    fn from_python(object: &Object<'py>) -> Self {
        Lanes::from_mask(Word::from_python(object).0)
    }
}

fn all_lanes() -> Word {
    Word(Scalar::new(DType::U32, u32::MAX))
}

fn shuffle(mode: Shuffle, value: Elements, lane: Int, mask: Word, clamp: Int) -> Elements {
    elementwise([value], |[value]| {
        let value = ferrocute::promotion::scalar(value);
        gpu::shuffle_masked(mode, value, lane, clamp, mask.0.to_int()).into()
    })
}

functions! { register, py;
    /// The thread's index in its block, along x, y and z.
    fn thread_idx() { gpu::thread_idx() }

    /// The block's index in the grid, along x, y and z.
    fn block_idx() { gpu::block_idx() }

    /// The size of a block, along x, y and z.
    fn block_dim() { gpu::block_dim() }

    /// The size of the grid, along x, y and z.
    fn grid_dim() { gpu::grid_dim() }

    /// The thread's index in its warp.
    fn lane_idx() { gpu::lane_idx().to(DType::I32) }

    /// The number of threads in a warp.
    fn warpsize() { Scalar::new(DType::I32, gpu::WARP_SIZE) }

    /// The low 32 bits of the number that tells this launch from the others of its context.
    fn gridid() { isa::gridid64().to(DType::I32) }

    /// The warp's index in its block.
    fn warp_idx() { gpu::warp_idx().to(DType::I32) }

    /// The thread's index in its block, as one number.
    fn linear_thread_idx() { (gpu::warp_idx() * gpu::WARP_SIZE + gpu::lane_idx()).to(DType::I32) }

    /// Waits for every thread of the block. What they wrote before is visible afterwards.
    fn sync_threads() { gpu::sync_threads() }

    /// Waits until so many threads, by default the whole block, have arrived at a barrier.
    fn barrier(
        ;
        barrier_id: Int = 0.into(), number_of_threads: Option<Int> = None, aligned: bool = true
    ) {
        let whole = || {
            let block = gpu::block_dim();
            (block.x * block.y * block.z).ceil_div(gpu::WARP_SIZE) * gpu::WARP_SIZE
        };
        match number_of_threads {
            threads if !aligned => {
                isa::named_barrier("sync", barrier_id, threads.unwrap_or_else(whole), false)
            }
            None if barrier_id.as_static() == Some(0) => gpu::sync_threads(),
            threads => gpu::barrier(barrier_id, threads.unwrap_or_else(whole)),
        }
    }

    /// Arrives at a barrier, without waiting.
    fn barrier_arrive(
        ;
        barrier_id: Int = 0.into(), number_of_threads: Option<Int> = None, aligned: bool = true
    ) {
        let Some(threads) = number_of_threads else {
            refuse!(Type, "`barrier_arrive` needs `number_of_threads`")
        };
        match aligned {
            true => gpu::barrier_arrive(barrier_id, threads),
            false => isa::named_barrier("arrive", barrier_id, threads, false),
        }
    }

    /// Orders the thread's accesses, as the block sees them.
    fn fence_acq_rel_cta() { gpu::fence(MemoryScope::Block) }

    /// Orders the thread's accesses, as the GPU sees them.
    fn fence_acq_rel_gpu() { gpu::fence(MemoryScope::Device) }

    /// Orders the thread's accesses, as every GPU and the host see them.
    fn fence_acq_rel_sys() { gpu::fence(MemoryScope::System) }

    /// Waits for every thread of a cooperative grid. What they wrote before is visible afterwards.
    fn sync_grid() { gpu::sync_grid() }

    /// Waits for the grids that this one depends on, from sm_90 on.
    fn griddepcontrol_wait() { gpu::wait_for_dependencies() }

    /// Lets the grids that depend on this one start, from sm_90 on.
    fn griddepcontrol_launch_dependents() { gpu::launch_dependents() }

    /// Suspends the thread for about so many nanoseconds.
    fn nanosleep(; sleep_time: Int = 1000.into()) { isa::nanosleep(sleep_time) }

    /// The value of the lane `offset`.
    fn shuffle_sync(
        value: Elements, offset: Int;
        mask: Word = all_lanes(), mask_and_clamp: Int = 31.into()
    ) {
        shuffle(Shuffle::Index, value, offset, mask, mask_and_clamp)
    }

    /// The value of the lane `offset` below.
    fn shuffle_sync_up(
        value: Elements, offset: Int;
        mask: Word = all_lanes(), mask_and_clamp: Int = 0.into()
    ) {
        shuffle(Shuffle::Up, value, offset, mask, mask_and_clamp)
    }

    /// The value of the lane `offset` above.
    fn shuffle_sync_down(
        value: Elements, offset: Int;
        mask: Word = all_lanes(), mask_and_clamp: Int = 31.into()
    ) {
        shuffle(Shuffle::Down, value, offset, mask, mask_and_clamp)
    }

    /// The value of the lane whose number differs in the bits of `offset`.
    fn shuffle_sync_bfly(
        value: Elements, offset: Int;
        mask: Word = all_lanes(), mask_and_clamp: Int = 31.into()
    ) {
        shuffle(Shuffle::Xor, value, offset, mask, mask_and_clamp)
    }

    /// A bit for each lane where the condition holds.
    fn vote_ballot_sync(pred: Pred; mask: Lanes = Lanes::all()) { mask.ballot(pred).to(DType::I32) }

    /// Whether the condition holds in any lane.
    fn vote_any_sync(pred: Pred; mask: Lanes = Lanes::all()) { mask.vote_any(pred) }

    /// Whether the condition holds in every lane.
    fn vote_all_sync(pred: Pred; mask: Lanes = Lanes::all()) { mask.vote_all(pred) }

    /// Whether the condition is the same in every lane.
    fn vote_uni_sync(pred: Pred; mask: Lanes = Lanes::all()) { mask.vote_uni(pred) }

    /// A bit for each lane with the thread's value. With the kind "all", none unless all have it.
    fn match_sync(mask: Word, value: Scalar; kind: String = "any".into()) {
        let matching = Lanes::from_mask(mask.0).match_any(value);
        match &*kind {
            "any" => matching,
            "all" => matching.equal(mask.0).select(matching, 0),
            _ => refuse!(Value, "lanes match by \"any\" or \"all\", not by {kind:?}"),
        }
    }

    /// Combines a 32-bit integer over the lanes by "add", "min", "max", "and", "or" or "xor".
    fn warp_redux_sync(value: Scalar, kind: String; mask_and_clamp: Lanes = Lanes::all()) {
        let (op, operand) = super::memory::reduction(&kind, value);
        mask_and_clamp.reduce(op, operand).to(value.dtype())
    }

    /// Combines a number over a warp by "add", "min", "max", "and", "or" or "xor".
    fn _warp_reduce(value: Scalar, kind: String) {
        gpu::warp_reduce(super::memory::reduction(&kind, value).0, value, gpu::WARP_SIZE)
    }

    /// The hardware's approximation of `1 / a`.
    fn rcp_approx(a: Number) { math::apply(Function::Reciprocal, &[a.to(DType::F32)], true) }

    /// The hardware's approximation of `2 ** a`.
    fn exp2(a: Number) { math::apply(Function::Exp2, &[a.to(DType::F32)], true) }

    /// The hardware's approximation of e to the power of `a`.
    fn exp(a: Number) { math::apply(Function::Exp, &[a.to(DType::F32)], true) }

    /// The number of set bits.
    fn popc(value: Scalar) { value.count_ones() }

    /// The number of zero bits above the highest set bit.
    fn clz(value: Scalar) { value.leading_zeros() }

    /// The position of the lowest set bit.
    fn log2_of_pow2_int(a: Word) { isa::brev(a.0).leading_zeros().to(DType::I32) }

    /// The full product of two integers of 16 or 32 bits.
    fn mul_wide(a: Scalar, b: Number) {
        let dtype = a.dtype();
        let wide = DType::integer(2 * dtype.bits(), dtype.is_signed());
        let Some(wide) = wide.filter(|_| dtype.is_integer() && dtype.bits() >= 16) else {
            refuse!(Type, "`mul_wide` takes integers of 16 or 32 bits, not {dtype}")
        };
        a.to(wide) * assign(b, dtype).to(wide)
    }

    /// Four of the eight bytes of two words, as the low four nibbles of `prmt_indices` pick them.
    fn prmt(src: Word, src_reg_shifted: Word, prmt_indices: Word) {
        isa::prmt(src.0, prmt_indices.0, (), src_reg_shifted.0)
    }

    /// The two nearest `BFloat16` of two `Float32`. What is too large becomes the greatest finite
    /// one.
    fn cvt_f32x2_bf16x2(src_vec2: Vector) {
        let &[low, high] = &*src_vec2.storage() else {
            refuse!(Type, "two `Float32` are needed here, not {src_vec2}")
        };
        let [high, low] = [high, low].map(|it| assign(it.into(), DType::F32));
        let word = isa::cvt_pair("bf16x2", high, low, (), (), "satfinite", false, (), (), (), ());
        Vector::full([1], word[0]).bit_cast(DType::BF16).to_row_major()
    }

    /// The bits of the nearest `TFloat32`. A tie goes away from zero.
    fn cvt_f32_tf32(src_f32: Number) { isa::convert_float_to_tf32(src_f32, (), (), false) }

    /// Starts to bring the line at an address in global memory into the cache "L1" or "L2". With
    /// `tensormap`, it brings the tensor map at that address into the cache of tensor maps.
    fn prefetch(
        addr: Pointer;
        cache_level: Option<String> = None, evict_priority: Option<String> = None,
        predicate: Option<Pred> = None, tensormap: bool = false
    ) {
        let _ = evict_priority;
        isa::prefetch(addr, cache_level, (), predicate, tensormap)
    }

    /// The name of the architecture that the function is being compiled for, or else of the
    /// default.
    fn _target() {
        let default = || ferrocute::OrFail::or_fail(ferrocute::Options::default().target());
        if ferrocute::is_tracing() { ferrocute::target() } else { default() }.to_string()
    }

    /// The name and the compute capability of each architecture, oldest first.
    fn _architectures() {
        Vec::from_iter(Arch::KNOWN.iter().map(|it| (it.name(), it.capability())))
    }

    /// The most shared memory that a block can have on an architecture, or on the target.
    fn _shared_capacity(; compute_capability: Option<String> = None) {
        let named = compute_capability.map(|name| ferrocute::OrFail::or_fail(name.parse::<Arch>()));
        named.unwrap_or_else(ferrocute::target).max_shared_bytes()
    }
}
