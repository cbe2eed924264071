//! The functions of `cute.arch` for clusters, mbarriers, elections and warpgroups.

use ferrocute::cluster;
use ferrocute::control::Join;
use ferrocute::mbarrier::Mbarrier;
use ferrocute::{DType, Int, Pointer, Scalar, ensure, gpu, isa};
use pyo3::prelude::*;

use super::{FromPython, Object, OrRaise, traced};

impl<'py> FromPython<'py> for Mbarrier {
    fn from_python(object: &Object<'py>) -> Self {
        Mbarrier::at(Pointer::from_python(object))
    }
}

/// The address of an mbarrier in this CTA, or in the peer CTA of a rank.
fn address(barrier: Mbarrier, peer: Option<Int>) -> Pointer {
    peer.map_or(barrier.pointer(), |rank| cluster::map_shared_rank(barrier.pointer(), rank))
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

functions! { register, py;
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

    /// The cluster's index in the grid of clusters, along x, y and z.
    fn cluster_idx() { cluster::cluster_idx() }

    /// The number of clusters, along x, y and z.
    fn cluster_dim() { cluster::cluster_count() }

    /// The block's index in its cluster, along x, y and z.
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

    /// Maps a pointer to shared memory into the peer CTA of a rank.
    fn map_dsmem_ptr(smem_ptr: Pointer, cta_rank_in_cluster: Int) {
        cluster::map_shared_rank(smem_ptr, cta_rank_in_cluster)
    }

    /// Sets how many arrivals each phase of a barrier needs.
    fn mbarrier_init(mbar_ptr: Mbarrier, cnt: Int) { mbar_ptr.init(cnt) }

    /// Makes the barriers that the thread has set up visible to its cluster and to TMA.
    fn mbarrier_init_fence() { Mbarrier::fence_init() }

    /// Counts arrivals at an mbarrier, in this CTA or in the peer CTA of a rank.
    fn mbarrier_arrive(
        mbar_ptr: Mbarrier;
        peer_cta_rank_in_cluster: Option<Int> = None, arrive_count: Int = 1.into(),
        relaxed: bool = false, scope: String = "cta".into()
    ) {
        let address = address(mbar_ptr, peer_cta_rank_in_cluster);
        let has_counts = ferrocute::target().supports(ferrocute::Feature::MbarrierTransactions);
        let count = Some(arrive_count).filter(|it| has_counts || it.as_static() != Some(1));
        isa::mbarrier_arrive(address, count, scope, relaxed, true);
    }

    /// Adds bytes that the phase waits for, and then counts one arrival.
    fn mbarrier_arrive_and_expect_tx(
        mbar_ptr: Mbarrier, bytes: Int;
        peer_cta_rank_in_cluster: Option<Int> = None, relaxed: bool = false,
        scope: String = "cta".into()
    ) {
        let address = address(mbar_ptr, peer_cta_rank_in_cluster);
        isa::mbarrier_arrive_expect_tx(address, bytes, scope, relaxed, true);
    }

    /// Adds bytes that the phase waits for.
    fn mbarrier_expect_tx(
        mbar_ptr: Mbarrier, bytes: Int;
        peer_cta_rank_in_cluster: Option<Int> = None, scope: String = "cta".into()
    ) {
        isa::mbarrier_expect_tx(address(mbar_ptr, peer_cta_rank_in_cluster), bytes, scope)
    }

    /// Counts one arrival once the thread's earlier `cp.async` copies are complete.
    fn cp_async_mbarrier_arrive_noinc(mbar_ptr: Mbarrier) {
        isa::cp_async_mbarrier_arrive(mbar_ptr.pointer(), true)
    }

    /// Writes one or several numbers of 4 or 8 bytes at an address in the peer CTA of a rank, and
    /// counts their bytes at that CTA's mbarrier.
    fn store_async_dsmem(
        smem_ptr: Pointer, value: Vec<Scalar>, mbar_ptr: Mbarrier, peer_cta_rank: Int
    ) {
        for (index, value) in (0_i64..).zip(value) {
            mbar_ptr.store_async(value, smem_ptr.cast(value.dtype()) + index, peer_cta_rank);
        }
    }

    /// Waits until the latest phase of this parity has ended.
    fn mbarrier_wait(mbar_ptr: Mbarrier, phase: Int) { mbar_ptr.wait(phase.to(DType::U32)) }

    /// Waits a while for the latest phase of this parity, and returns whether it is complete.
    fn mbarrier_try_wait(mbar_ptr: Mbarrier, phase: Int) { mbar_ptr.try_wait(phase.to(DType::U32)) }

    /// Returns at once whether the latest phase of this parity is complete.
    fn mbarrier_test_wait(mbar_ptr: Mbarrier, phase: Int) {
        mbar_ptr.test_wait(phase.to(DType::U32))
    }

    /// Makes the thread's writes to shared memory visible to TMA and `wgmma`.
    fn fence_view_async_shared() { gpu::fence_async_shared() }

    /// Orders the thread's accesses, as the cluster sees them.
    fn fence_acq_rel_cluster() { gpu::fence(gpu::MemoryScope::Cluster) }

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
