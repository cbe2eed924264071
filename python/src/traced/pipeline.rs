//! The steps of pipelines and of the persistent tile scheduler. Their state is kept in Python
//! objects, so that control flow carries it.

use ferrocute::cluster;
use ferrocute::control::when;
use ferrocute::mbarrier::Mbarrier;
use ferrocute::pipeline::PipelineState;
use ferrocute::{DType, FastDivmod, Int, Layout, OrFail, Pred, Scalar, ensure, gpu, require};
use pyo3::prelude::*;

use super::Object;
use super::mma::three;

/// The tiles of clusters along M, N and L, where the slower of M and N is padded to whole bands.
fn padded(tiles: &Object<'_>, cluster: &Object<'_>, band: i64, is_along_m: bool) -> [Int; 3] {
    let (tiles, cluster): ([Int; 3], [i64; 3]) = (three(tiles), three(cluster));
    ensure!(band >= 1, Value, "`swizzle_size` is at least 1, not {band}");
    ensure!(
        cluster[0] >= 1 && cluster[1] >= 1 && cluster[2] == 1,
        Value,
        "this scheduler takes clusters of the shape (m,n,1), not {cluster:?}"
    );
    let mut counts = [0, 1, 2].map(|mode| tiles[mode].ceil_div(cluster[mode]));
    let slow = usize::from(is_along_m);
    counts[slow] = counts[slow].ceil_div(band) * band;
    counts
}

functions! { register, py;
    /// The index and the phase that follow these in a ring.
    fn next_stage(stages: i64, index: Int, phase: Int) {
        let mut stage = PipelineState::new(stages, index.to(DType::I32), phase.to(DType::I32));
        stage.advance();
        (stage.index().to(DType::I32), stage.phase())
    }

    /// The block's first thread sets up `count` barriers in a row.
    fn init_barriers(first: Mbarrier, count: i64, arrivals: Int) {
        ensure!((1..=1024).contains(&count), Value, "a ring has 1 to 1024 stages, not {count}");
        let thread = gpu::thread_idx();
        when((thread.x + thread.y + thread.z).equal(0), || {
            (0..count).for_each(|stage| first.offset(stage).init(arrivals));
        })
    }

    /// Waits for a phase, unless `is_done` says that it has ended.
    fn wait_unless(barrier: Mbarrier, phase: Int, is_done: Option<Pred>) {
        when(!is_done.unwrap_or(false.into()), || barrier.wait(phase.to(DType::U32)))
    }

    /// One thread of the warp arrives, expecting bytes.
    fn expect_once(barrier: Mbarrier, bytes: Int) {
        when(gpu::elect_one(), || barrier.arrive_expect_tx(bytes))
    }

    /// Each lane stands for the block of its rank. Gives whether that block shares loads with this
    /// one, by lying in its row or its column of `blocks` where `modes` has a 1 for those; the rank,
    /// unless this block is alone; and how many blocks share loads with it.
    fn sharing_block(blocks: Option<Layout>, thread: Option<Int>, modes: Vec<bool>) {
        let lane = thread.map_or_else(gpu::lane_idx, |it| it % gpu::WARP_SIZE);
        let blocks = blocks.unwrap_or_else(|| ferrocute::column_major((1, 1, 1, 1)));
        ensure!(blocks.rank() == 4, Layout, "`cta_layout_vmnk` has four modes, unlike {blocks}");
        ensure!(modes.len() == 2 && modes.contains(&true), Value,
            "`mcast_mode_mn` is (1, 1), (1, 0) or (0, 1)");
        let size = blocks.size().expect_static();
        let place = |rank: Int| blocks.get_flat_coord(rank).or_fail();
        let shares = |ranks: [Int; 2]| {
            let [own, other] = ranks.map(place);
            let same: Vec<_> = own.leaves().zip(other.leaves()).map(|(x, y)| x.equal(*y)).collect();
            same[0] & ((same[1] & modes[0]) | (same[2] & modes[1])) & same[3]
        };
        let is_sharing = lane.less(size) & shares([cluster::cluster_rank(), lane % size]);
        let sharers = (0..size).filter(|&it| shares([0.into(), it.into()]).as_static() == Some(true));
        (is_sharing, ((size > 1).then(|| lane.to(DType::I32)), sharers.count()))
    }

    /// Where the condition holds, arrives at a barrier or at its twin in the block of a rank.
    fn arrive_if(condition: Pred, barrier: Mbarrier, rank: Option<Int>) {
        when(condition, || rank.map_or_else(|| barrier.arrive(), |rank| barrier.arrive_remote(rank)))
    }

    /// How many clusters' tiles a schedule has along M, N and L.
    fn cluster_tiles(tiles: Object<'py>, cluster: Object<'py>, band: i64, is_along_m: bool) {
        let counts = padded(&tiles, &cluster, band, is_along_m);
        let count = counts[0] * counts[1] * counts[2];
        if !ferrocute::is_in_kernel() {
            require(count.less(1 << 30), "a schedule has fewer than 2^30 tiles, not {}", &[count]);
        }
        counts.map(|it| if it.as_static().is_some() { it } else { it.to(DType::I32).to_int() }).to_vec()
    }

    /// The cluster's tile with a number. Bands of `band` tiles are walked along M or along N.
    fn cluster_tile(counts: Object<'py>, band: i64, is_along_m: bool, number: Int) {
        let counts = three::<Int>(&counts).map(|it| it.max(1).to(DType::U32));
        let [fast, slow] = if is_along_m { [counts[0], counts[1]] } else { [counts[1], counts[0]] };
        let band = Scalar::new(DType::U32, band);
        let split = |number: Scalar, by: Scalar| {
            FastDivmod::new(by).divmod(number.into()).map(|it| it.to(DType::U32))
        };
        let [rest, within] = split(number.to(DType::U32), band);
        let [rest, along] = split(rest, fast);
        let [batch, bands] = split(rest, slow / band);
        let across = bands * band + within;
        let place = if is_along_m { [along, across, batch] } else { [across, along, batch] };
        place.map(|it| it.to(DType::I32)).to_vec()
    }
}
