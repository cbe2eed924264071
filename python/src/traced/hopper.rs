//! Clusters, barriers in memory and warpgroups.

use ferrocute::cluster;
use ferrocute::control::Join;
use ferrocute::mbarrier::Mbarrier;
use ferrocute::tma;
use ferrocute::{Arch, DType, Effect, Instruction, Int, Pointer, Scalar};
use ferrocute::{ensure, gpu, refuse};
use pyo3::prelude::*;

use super::{FromPython, Object, OrRaise, traced};

impl<'py> FromPython<'py> for Mbarrier {
    fn from_python(object: &Object<'py>) -> Self {
        Mbarrier::at(Pointer::from_python(object))
    }
}

fn issue(text: &str, operands: &[Scalar], results: &[DType]) -> Vec<Scalar> {
    let instruction = Instruction::new(text, Effect::SideEffect).since(Arch::Sm90, (8, 0));
    gpu::instruction(instruction, operands, results)
}

/// The qualifiers of an arrival, and the address of the barrier or of its twin in another block.
fn reach(barrier: Mbarrier, peer: Option<Int>, scope: Option<String>) -> (String, Scalar) {
    let scope = scope.map_or_else(|| "cta".to_owned(), |it| it.to_lowercase());
    ensure!(scope == "cta" || scope == "cluster", Value, "a barrier has no scope `{scope}`");
    let (space, pointer) = match peer {
        Some(rank) => ("cluster", cluster::map_shared_rank(barrier.pointer(), rank)),
        None => ("cta", barrier.pointer()),
    };
    (format!("{scope}.shared::{space}.b64"), pointer.address())
}

/// A `with` block that one thread of the warp runs.
#[pyclass(module = "ferrocute._core._arch", unsendable)]
struct Election(Option<Join>);

#[pymethods]
impl Election {
    /// The condition of the block, for rewritten code, which makes a branch of it.
    fn _elect<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        traced(py, || super::ToPython::into_python(gpu::elect_one(), py))
    }

    fn __enter__(&mut self, py: Python<'_>) -> PyResult<()> {
        traced(py, || self.0 = Some(Join::branch(gpu::elect_one())))
    }

    fn __exit__(
        &mut self,
        class: &Object<'_>,
        _error: &Object<'_>,
        _trace: &Object<'_>,
    ) -> PyResult<()> {
        let Some(mut join) = self.0.take().filter(|_| class.is_none()) else { return Ok(()) };
        traced(class.py(), || {
            ensure!(
                join.is_innermost(),
                Unsupported,
                "leaving `with elect_one()` early is not supported"
            );
            join.otherwise();
            join.finish(Vec::new());
        })
    }
}

functions! { register_arch, py;
    /// A `with` block that one thread of the warp runs, always the same one. The whole warp must
    /// come to it.
    fn elect_one() { Bound::new(py, Election(None)).or_raise().into_any() }

    /// The first lane's value, which tells the assembler that all lanes agree.
    fn make_warp_uniform(value: Scalar) {
        match value.dtype() {
            DType::I32 => gpu::warp_uniform(value.to_int()).to(DType::I32),
            _ => gpu::shuffle(gpu::Shuffle::Index, value, 0),
        }
    }

    /// The cluster's place in the grid of clusters, along x, y and z.
    fn cluster_idx() { cluster::cluster_idx() }

    /// The number of clusters, along x, y and z.
    fn cluster_dim() { cluster::cluster_count() }

    /// The block's place in its cluster, along x, y and z.
    fn block_in_cluster_idx() { cluster::block_in_cluster() }

    /// The size of a cluster, along x, y and z.
    fn block_in_cluster_dim() { cluster::cluster_dim() }

    /// The block's rank in its cluster.
    fn block_idx_in_cluster() { cluster::cluster_rank().to(DType::I32) }

    /// The number of blocks in a cluster.
    fn cluster_size() {
        let size = cluster::cluster_dim();
        (size.x * size.y * size.z).to(DType::I32)
    }

    /// Counts the warp as come to the cluster's barrier, and publishes what it wrote.
    fn cluster_arrive(; aligned: bool = false) {
        issue(if aligned { "barrier.cluster.arrive.aligned" } else { "barrier.cluster.arrive" }, &[], &[]);
    }

    /// The same, publishing nothing.
    fn cluster_arrive_relaxed(; aligned: bool = false) {
        let suffix = if aligned { ".aligned" } else { "" };
        issue(&format!("barrier.cluster.arrive.relaxed{suffix}"), &[], &[]);
    }

    /// Waits until every thread of the cluster has come to its barrier.
    fn cluster_wait() {
        issue("barrier.cluster.wait", &[], &[]);
    }

    /// The same place in the shared memory of the block of a rank.
    fn map_dsmem_ptr(smem_ptr: Pointer, cta_rank_in_cluster: Int) {
        cluster::map_shared_rank(smem_ptr, cta_rank_in_cluster)
    }

    /// Sets how many arrivals each phase of a barrier needs.
    fn mbarrier_init(mbar_ptr: Mbarrier, cnt: Int) { mbar_ptr.init(cnt) }

    /// Makes the barriers that the thread has set up visible to its cluster and to TMA.
    fn mbarrier_init_fence() { Mbarrier::fence_init() }

    /// Counts arrivals at a barrier, or at its twin in the block of a rank.
    fn mbarrier_arrive(
        mbar_ptr: Mbarrier;
        peer_cta_rank_in_cluster: Option<Int> = None, arrive_count: Int = 1.into(),
        relaxed: bool = false, scope: Option<String> = None
    ) {
        let (suffix, address) = reach(mbar_ptr, peer_cta_rank_in_cluster, scope);
        let (_, text) = (relaxed, format!("mbarrier.arrive.release.{suffix} _, [$0], $1"));
        issue(&text, &[address, arrive_count.to(DType::U32)], &[]);
    }

    /// Adds bytes that the phase waits for, and then counts one arrival.
    fn mbarrier_arrive_and_expect_tx(
        mbar_ptr: Mbarrier, bytes: Int;
        peer_cta_rank_in_cluster: Option<Int> = None, relaxed: bool = false,
        scope: Option<String> = None
    ) {
        let (suffix, address) = reach(mbar_ptr, peer_cta_rank_in_cluster, scope);
        let (_, text) = (relaxed, format!("mbarrier.arrive.expect_tx.release.{suffix} _, [$0], $1"));
        issue(&text, &[address, bytes.to(DType::U32)], &[]);
    }

    /// Adds bytes that the phase waits for.
    fn mbarrier_expect_tx(
        mbar_ptr: Mbarrier, bytes: Int;
        peer_cta_rank_in_cluster: Option<Int> = None, scope: Option<String> = None
    ) {
        let (suffix, address) = reach(mbar_ptr, peer_cta_rank_in_cluster, scope);
        let text = format!("mbarrier.expect_tx.relaxed.{suffix} [$0], $1");
        issue(&text, &[address, bytes.to(DType::U32)], &[]);
    }

    /// Counts one arrival once the thread's earlier `cp.async` copies are complete.
    fn cp_async_mbarrier_arrive_noinc(mbar_ptr: Mbarrier) {
        let text = Instruction::new("cp.async.mbarrier.arrive.noinc.shared.b64 [$0]", Effect::SideEffect);
        gpu::instruction(text, &[mbar_ptr.pointer().address()], &[]);
    }

    /// Writes one or several numbers of 4 or 8 bytes to the twin of a place in the block of a rank,
    /// and counts their bytes at the barrier's twin there.
    fn store_async_dsmem(smem_ptr: Pointer, value: Vec<Scalar>, mbar_ptr: Mbarrier, peer_cta_rank: Int) {
        for (index, value) in (0_i64..).zip(value) {
            mbar_ptr.store_async(value, smem_ptr.cast(value.dtype()) + index, peer_cta_rank);
        }
    }

    /// Waits until the latest phase of this parity has ended.
    fn mbarrier_wait(mbar_ptr: Mbarrier, phase: Int) { mbar_ptr.wait(phase.to(DType::U32)) }

    /// Whether that phase has ended; it may wait a while for that.
    fn mbarrier_try_wait(mbar_ptr: Mbarrier, phase: Int) { mbar_ptr.try_wait(phase.to(DType::U32)) }

    /// Whether that phase has ended, without waiting.
    fn mbarrier_test_wait(mbar_ptr: Mbarrier, phase: Int) {
        let operands = [mbar_ptr.pointer().address(), phase.to(DType::U32)];
        issue("mbarrier.test_wait.parity.shared::cta.b64 $0, [$1], $2", &operands, &[DType::Bool])[0]
    }

    /// Orders the thread's accesses with those of TMA and `wgmma`. `kind` is "async",
    /// "async.global", "async.shared" or "alias", and `space` "cta" or "cluster".
    fn fence_proxy(kind: String; space: String = "cta".to_owned()) {
        let kind = match (&*kind, &*space) {
            ("async.shared", "cta" | "cluster") => format!("{kind}::{space}"),
            ("async" | "async.global" | "alias", _) => kind,
            _ => refuse!(Value, "there is no proxy fence `{kind}` in the space `{space}`"),
        };
        issue(&format!("fence.proxy.{kind}"), &[], &[]);
    }

    /// Makes the thread's writes to shared memory visible to TMA and `wgmma`.
    fn fence_view_async_shared() { gpu::fence_async_shared() }

    /// Orders the thread's accesses, as the cluster sees them.
    fn fence_acq_rel_cluster() {
        issue("fence.acq_rel.cluster", &[], &[]);
    }

    /// Closes a group of the thread's TMA stores.
    fn cp_async_bulk_commit_group() { tma::tma_store_commit() }

    /// Waits until all but `group` of the thread's latest groups of stores are complete, or with
    /// `read` have read their source.
    fn cp_async_bulk_wait_group(group: i64; read: bool = false) {
        if read { tma::tma_store_wait_read(group) } else { tma::tma_store_wait(group) }
    }

    /// Waits until the warpgroup can have so many registers for each thread, and takes them.
    fn setmaxregister_increase(reg_count: i64) { gpu::setmaxnreg_inc(reg_count) }

    /// Gives up the warpgroup's registers beyond so many for each thread.
    fn setmaxregister_decrease(reg_count: i64) { gpu::setmaxnreg_dec(reg_count) }
}

functions! { register_helpers, py;
    /// How many multiprocessors the call's device has.
    fn multiprocessors() { gpu::multiprocessors().to(DType::I32) }

    /// Must come before a warpgroup's MMAs, once it has written their registers.
    fn fence() { gpu::wgmma_fence() }

    /// Closes a group of the warpgroup's MMAs.
    fn commit_group() { gpu::wgmma_commit() }

    /// Waits until at most `group` of the warpgroup's latest groups are unfinished.
    fn wait_group(group: i64) { gpu::wgmma_wait(group) }
}
