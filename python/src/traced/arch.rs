//! What only a kernel can do: know its place, wait for other threads, and talk to them.

use ferrocute::gpu::{self, Lanes, MemoryScope, Shuffle};
use ferrocute::promotion::assign;
use ferrocute::tensor_ssa::elementwise;
use ferrocute::{Arch, DType, Dim3, Effect, Elements, Instruction, Int, Number};
use ferrocute::{Pred, Scalar, ensure, refuse};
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
pub(super) struct Word(pub(super) Scalar);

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

pub(super) fn ptx(text: &str, effect: Effect, operands: &[Scalar], result: DType) -> Scalar {
    gpu::instruction(Instruction::new(text, effect), operands, &[result])[0]
}

fn act(instruction: Instruction, operands: &[Scalar]) {
    gpu::instruction(instruction, operands, &[]);
}

/// A barrier's instruction that the threads of a warp may come to from different places.
fn unaligned(name: &str, id: Int, threads: Int) {
    let text = Instruction::new(format!("barrier.{name} $0, $1"), Effect::SideEffect);
    act(text, &[id, threads].map(|it| it.to(DType::U32)));
}

fn shuffle(mode: Shuffle, value: Elements, lane: Int, mask: Word, clamp: Int) -> Elements {
    elementwise([value], |[value]| {
        let value = ferrocute::promotion::scalar(value);
        gpu::shuffle_masked(mode, value, lane, clamp, mask.0.to_int()).into()
    })
}

/// The PTX type of an integer of 32 or 64 bits, with this letter or else that of its sign.
pub(super) fn ptx_type(value: Scalar, letter: Option<char>) -> String {
    let dtype = value.dtype();
    ensure!(dtype.is_integer() && dtype.bits() >= 32, Type,
        "an integer of 32 or 64 bits is needed here, not {dtype}"; "convert it with `to`");
    format!("{}{}", letter.unwrap_or(if dtype.is_signed() { 's' } else { 'u' }), dtype.bits())
}

macro_rules! special_registers {
    ($($(#[doc = $doc:literal])+ $name:ident => $text:literal $dtype:ident $effect:ident;)+) => {
        functions! { register_special, py; $(
            $(#[doc = $doc])+
            fn $name() {
                let text = format!("mov.u{} $0, %{}", DType::$dtype.bits(), $text);
                ptx(&text, Effect::$effect, &[], DType::$dtype)
            }
        )+}
    };
}

special_registers! {
    /// The multiprocessor's cycle counter, in 32 bits.
    clock => "clock" I32 SideEffect;
    /// The multiprocessor's cycle counter.
    clock64 => "clock64" I64 SideEffect;
    /// The GPU's time in nanoseconds.
    globaltimer => "globaltimer" I64 SideEffect;
    /// Its low 32 bits.
    globaltimer_lo => "globaltimer_lo" I32 SideEffect;
    /// The warp's slot on its multiprocessor, which may change.
    physical_warp_id => "warpid" I32 SideEffect;
    /// The multiprocessor that the thread is on.
    smid => "smid" I32 Reads;
    /// A bound on `smid`.
    nsmid => "nsmid" I32 Pure;
    /// The bytes of shared memory that the launch gave the block.
    dynamic_smem_size => "dynamic_smem_size" I32 Pure;
    /// The bytes of shared memory that the block has, static and dynamic.
    total_smem_size => "total_smem_size" I32 Pure;
    /// A bound on `physical_warp_id`.
    nwarpid => "nwarpid" I32 Pure;
    /// A bit for the thread's own lane.
    lanemask_eq => "lanemask_eq" U32 Pure;
    /// A bit for each lane below the thread's.
    lanemask_lt => "lanemask_lt" U32 Pure;
    /// A bit for each lane up to the thread's.
    lanemask_le => "lanemask_le" U32 Pure;
    /// A bit for each lane above the thread's.
    lanemask_gt => "lanemask_gt" U32 Pure;
    /// A bit for each lane from the thread's on.
    lanemask_ge => "lanemask_ge" U32 Pure;
}

functions! { register_others, py;
    /// The thread's place in its block, along x, y and z.
    fn thread_idx() { gpu::thread_idx() }

    /// The block's place in the grid, along x, y and z.
    fn block_idx() { gpu::block_idx() }

    /// The size of a block, along x, y and z.
    fn block_dim() { gpu::block_dim() }

    /// The size of the grid, along x, y and z.
    fn grid_dim() { gpu::grid_dim() }

    /// The thread's place in its warp.
    fn lane_idx() { gpu::lane_idx().to(DType::I32) }

    /// The number of threads in a warp.
    fn warpsize() { Scalar::new(DType::I32, gpu::WARP_SIZE) }

    /// The low 32 bits of the number that tells this launch from the others of its context.
    fn gridid() { ptx("mov.u64 $0, %gridid", Effect::Pure, &[], DType::U64).to(DType::I32) }

    /// The warp's place in its block.
    fn warp_idx() { gpu::warp_idx().to(DType::I32) }

    /// The thread's place in its block, as one number.
    fn linear_thread_idx() { (gpu::warp_idx() * gpu::WARP_SIZE + gpu::lane_idx()).to(DType::I32) }

    /// Waits for every thread of the block. What they wrote before is visible afterwards.
    fn sync_threads() { gpu::sync_threads() }

    /// Waits for the lanes of the warp that `mask` has a bit for.
    fn sync_warp(; mask: Word = all_lanes()) {
        act(Instruction::new("bar.warp.sync $0", Effect::SideEffect), &[mask.0])
    }

    /// Waits until so many threads, by default the whole block, have come to a barrier.
    fn barrier(
        ;
        barrier_id: Int = 0.into(), number_of_threads: Option<Int> = None, aligned: bool = true
    ) {
        let whole = || {
            let block = gpu::block_dim();
            (block.x * block.y * block.z).ceil_div(gpu::WARP_SIZE) * gpu::WARP_SIZE
        };
        match number_of_threads {
            threads if !aligned => unaligned("sync", barrier_id, threads.unwrap_or_else(whole)),
            None if barrier_id.as_static() == Some(0) => gpu::sync_threads(),
            threads => gpu::barrier(barrier_id, threads.unwrap_or_else(whole)),
        }
    }

    /// Counts the thread as come to a barrier, without waiting.
    fn barrier_arrive(
        ;
        barrier_id: Int = 0.into(), number_of_threads: Option<Int> = None, aligned: bool = true
    ) {
        let Some(threads) = number_of_threads else {
            refuse!(Type, "`barrier_arrive` needs `number_of_threads`")
        };
        if aligned { gpu::barrier_arrive(barrier_id, threads) } else { unaligned("arrive", barrier_id, threads) }
    }

    /// Closes a group of the thread's asynchronous copies.
    fn cp_async_commit_group() { gpu::cp_async_commit() }

    /// Waits until at most `n` of the thread's latest groups of copies are unfinished.
    fn cp_async_wait_group(n: i64) { gpu::cp_async_wait(n) }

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
    fn nanosleep(; sleep_time: Word = Word(Scalar::new(DType::U32, 1000))) {
        act(Instruction::new("nanosleep.u32 $0", Effect::SideEffect), &[sleep_time.0])
    }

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

    /// A bit for each lane that runs this together with the thread.
    fn activemask() { ptx("activemask.b32 $0", Effect::SideEffect, &[], DType::U32) }

    /// Combines a 32-bit integer over the lanes by "add", "min", "max", "and", "or" or "xor".
    fn warp_redux_sync(value: Scalar, kind: String; mask_and_clamp: Lanes = Lanes::all()) {
        let (op, operand) = super::memory::reduction(&kind, value);
        mask_and_clamp.reduce(op, operand).to(value.dtype())
    }

    /// Combines a number over a warp by "add", "min", "max", "and", "or" or "xor".
    fn _warp_reduce(value: Scalar, kind: String) {
        gpu::warp_reduce(super::memory::reduction(&kind, value).0, value, gpu::WARP_SIZE)
    }

    /// The number of set bits.
    fn popc(value: Scalar) { value.count_ones() }

    /// The number of zero bits above the highest set bit.
    fn clz(value: Scalar) { value.leading_zeros() }

    /// The bits in reverse order.
    fn brev(value: Scalar) {
        let text = format!("brev.{} $0, $1", ptx_type(value, Some('b')));
        ptx(&text, Effect::Pure, &[value], value.dtype())
    }

    /// The high half of the full product.
    fn mul_hi(a: Scalar, b: Number) {
        let text = format!("mul.hi.{} $0, $1, $2", ptx_type(a, None));
        ptx(&text, Effect::Pure, &[a, assign(b, a.dtype())], a.dtype())
    }

    /// Four of the eight bytes of two words, as the low four nibbles of `prmt_indices` pick them.
    fn prmt(src: Word, src_reg_shifted: Word, prmt_indices: Word) {
        let operands = [src.0, src_reg_shifted.0, prmt_indices.0];
        ptx("prmt.b32 $0, $1, $2, $3", Effect::Pure, &operands, DType::I32)
    }

    /// The bitwise function of three words that has the truth table `lut`.
    fn lop3(a: Word, b: Word, c: Word, lut: u32) {
        ensure!(lut < 256, Value, "a truth table has 8 bits, and {lut} has more");
        ptx(&format!("lop3.b32 $0, $1, $2, $3, {lut}"), Effect::Pure, &[a.0, b.0, c.0], DType::I32)
    }

    /// The name of the architecture that the function is being compiled for, or else of the default.
    fn _target() {
        let default = || ferrocute::OrFail::or_fail(ferrocute::Options::default().target());
        if ferrocute::is_tracing() { ferrocute::target() } else { default() }.to_string()
    }

    /// The name and the compute capability of each architecture, oldest first.
    fn _architectures() { Vec::from_iter(Arch::KNOWN.iter().map(|it| (it.name(), it.capability()))) }

    /// The most shared memory that a block can have on an architecture, or on the target.
    fn _shared_capacity(; compute_capability: Option<String> = None) {
        let named = compute_capability.map(|name| ferrocute::OrFail::or_fail(name.parse::<Arch>()));
        named.unwrap_or_else(ferrocute::target).max_shared_bytes()
    }
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    register_special(module)?;
    register_others(module)
}
