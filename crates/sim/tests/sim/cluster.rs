//! Clusters and mbarriers.

use ferrocute_sim::ErrorKind::{
    Deadlock, IllegalInstruction, InvalidCluster, MissingWait, OutOfBounds,
};
use ferrocute_sim::{Error, Launch, Module};

use crate::support::{SYNC_CLUSTER, each, expect, hopper, launch, load, source, unchecked, wait};

/// Runs `body` in one cluster of blocks of 64 threads, and returns each thread's `%r0`.
fn run(blocks: u32, body: &str) -> Result<Vec<u32>, Error> {
    run_as(blocks, body, |shape| shape)
}

fn run_as(blocks: u32, body: &str, change: fn(Launch) -> Launch) -> Result<Vec<u32>, Error> {
    let module = hopper(&format!(
        "{body} mad.wide.u32 %mine, %rank, 256, %mine; st.global.u32 [%mine], %r0;"
    ));
    let mut words = vec![0; 64 * blocks as usize];
    let shape = Launch::new([blocks, 1, 1], [64, 1, 1]).with_cluster([blocks, 1, 1]);
    launch(&module, &change(shape), &mut words).map(|()| words)
}

#[test]
fn blocks_know_their_place() {
    let names = ["clusterid", "nclusterid", "cluster_ctaid", "cluster_nctaid"];
    let names = names.iter().flat_map(|name| ["x", "y", "z"].map(|axis| format!("{name}.{axis}")));
    let mut body = "mov.u32 %r1, %ctaid.z; mov.u32 %r2, %ctaid.y; mad.lo.u32 %r1, %r1, 6, %r2;
        mov.u32 %r2, %ctaid.x; mad.lo.u32 %r1, %r1, 4, %r2; mad.wide.u32 %d0, %r1, 56, %out;"
        .to_owned();
    for (i, name) in names.chain(["cluster_ctarank".into(), "cluster_nctarank".into()]).enumerate()
    {
        body += &format!("mov.u32 %r0, %{name}; st.global.u32 [%d0+{}], %r0;\n", 4 * i);
    }
    let ptx =
        source("", &body).replace("out) {", "out) .explicitcluster .reqnctapercluster 2, 3 {");
    let (module, mut words) = (load(&ptx), [0; 48 * 14]);
    let shape = Launch::new([4, 6, 2], [1, 1, 1]);
    launch(&module, &shape, &mut words).unwrap();
    for (i, found) in (0..).zip(words.chunks(14)) {
        let (x, y, z) = (i % 4, i / 4 % 6, i / 24);
        let rank = x % 2 + y % 3 * 2;
        assert_eq!(found, [x / 2, y / 3, z, 2, 2, 2, x % 2, y % 3, 0, 2, 3, 1, rank, 6]);
    }
    let other = launch(&module, &shape.with_cluster([2, 1, 1]), &mut words);
    expect(other, InvalidCluster, &["must be [2, 3, 1]"]);
    let ragged = launch(&module, &Launch::new([4, 4, 1], [1, 1, 1]), &mut words);
    expect(ragged, InvalidCluster, &["not a multiple"]);
    let unnamed = Module::parse(&ptx.replace(".reqnctapercluster 2, 3", "")).unwrap();
    expect(launch(&unnamed, &shape, &mut words), InvalidCluster, &["needs the dimensions"]);
    for cluster in [[0, 1, 1], [4, 6, 1]] {
        let refused = launch(&unnamed, &shape.with_cluster(cluster), &mut words);
        expect(refused, InvalidCluster, &["not 1 to 16"]);
    }
}

/// Puts the address of the thread's word in `%r1`, and that of the next block's in `%r3`.
const NEIGHBOUR: &str = "mad.lo.u32 %r1, %t, 4, %buffer; add.u32 %r2, %rank, 1;
    rem.u32 %r2, %r2, %ranks; mapa.shared::cluster.u32 %r3, %r1, %r2;";

#[test]
fn blocks_reach_each_others_shared_memory() {
    let body = format!(
        "{NEIGHBOUR} mad.lo.u32 %r0, %rank, 100, %t; st.shared::cluster.u32 [%r1], %r0;
        {SYNC_CLUSTER} atom.shared::cluster.add.u32 %r4, [%r3], 1000; {SYNC_CLUSTER}
        cvt.u64.u32 %d0, %r1; cvta.shared.u64 %d0, %d0; mapa.u64 %d1, %d0, %r2; ld.u32 %r0, [%d1];
        getctarank.u64 %r4, %d1; mad.lo.u32 %r0, %r4, 10000, %r0;
        isspacep.shared %p0, %d1; @%p0 trap; isspacep.shared::cluster %p0, %d1; @!%p0 trap;
        isspacep.shared %p0, %d0; @!%p0 trap; {SYNC_CLUSTER}"
    );
    assert_eq!(run(3, &body).unwrap(), each(192, |i| (i / 64 + 1) % 3 * 10100 + 1000 + i % 64));

    let late = run(2, &format!("{NEIGHBOUR} ld.shared::cluster.u32 %r4, [%r3];"));
    expect(late, OutOfBounds, &["block (1, 0, 0)", "rank 0 is in a block that has exited"]);
    let narrow = run(2, &format!("{NEIGHBOUR} ld.shared.u32 %r0, [%r3];"));
    expect(narrow, OutOfBounds, &["in another block"]);
}

#[test]
fn the_cluster_barrier_counts_live_threads() {
    let early = format!("setp.ge.u32 %p0, %t, 40; @%p0 exit; mov.u32 %r0, 1; {SYNC_CLUSTER}");
    assert_eq!(run(2, &early).unwrap(), each(128, |i| (i % 64 < 40).into()));
    let absent = "setp.eq.u32 %p0, %rank, 0; @%p0 barrier.cluster.arrive; barrier.cluster.wait;";
    expect(
        run(2, absent),
        Deadlock,
        &["warps 0 to 1 of rank 1 wait at the cluster's", "64 threads"],
    );
    let twice = "barrier.cluster.arrive; barrier.cluster.arrive;";
    expect(run(2, twice), IllegalInstruction, &["already arrived"]);
}

#[test]
fn an_mbarrier_counts_arrivals_and_bytes() {
    // Each step, and the parity of the current phase after it.
    let steps = [
        ("init.shared.b64 [barrier], 3", 0),
        ("arrive.noComplete.shared.b64 %d0, [barrier], 2", 0),
        ("arrive.expect_tx.shared.b64 _, [barrier], 32", 0),
        ("complete_tx.shared.b64 [barrier], 16", 0),
        ("complete_tx.shared.b64 [barrier], 16", 1),
        ("arrive_drop.shared.b64 _, [barrier], 2", 1),
        ("expect_tx.shared.b64 [barrier], 8", 1),
        ("arrive.shared.b64 %d1, [barrier]", 1),
        ("complete_tx.shared.b64 [barrier], 8", 0),
        ("arrive.shared.b64 %d1, [barrier]", 1),
    ];
    let mut body = "@!%first exit; mov.u32 %r0, 0;".to_owned();
    for (i, (step, _)) in steps.iter().enumerate() {
        body += &format!(
            "mbarrier.{step}; mbarrier.test_wait.parity.shared.b64 %p0, [barrier], 0;
            @%p0 or.b32 %r0, %r0, {};",
            1 << i
        );
    }
    body += "mbarrier.try_wait.shared.b64 %p0, [barrier], %d1, 100; @!%p0 trap;
        mbarrier.pending_count.b64 %r1, %d0; mad.lo.u32 %r0, %r1, 65536, %r0;";
    let parities: u32 = (0..).zip(steps).map(|(i, (_, parity))| parity << i).sum();
    assert_eq!(run(1, &body).unwrap()[0], 3 << 16 | parities);
}

#[test]
fn misused_mbarriers() {
    let arrive = "mbarrier.arrive.shared.b64 _, [barrier], 2;";
    for (before, part) in [
        ("", "2 arrivals at an mbarrier whose phase 0 lacks 1 of 1"),
        ("mbarrier.inval.shared.b64 [barrier];", "not initialised"),
        ("st.shared.u32 [barrier+4], 0;", "overwritten"),
        ("mbarrier.arrive.noComplete.shared.b64 %d0, [barrier], 1;", "completes the phase"),
        ("mbarrier.init.shared.b64 [barrier], %t;", "the count is 0"),
    ] {
        let body =
            format!("@!%first exit; mbarrier.init.shared.b64 [barrier], 1; {before} {arrive}");
        expect(run(1, &body), IllegalInstruction, &[part]);
    }
}

#[test]
fn an_endless_wait_is_a_deadlock() {
    let body = format!(
        "@%first mbarrier.init.shared.b64 [barrier], 1; bar.sync 0;
        @%first mbarrier.arrive.expect_tx.shared.b64 _, [barrier], 48;
        setp.ge.u32 %p0, %t, 32; @%p0 bra others; {} others: bar.sync 0;",
        wait("0")
    );
    let parts = ["try_wait", "lacks 0 of 1 arrivals and 48 bytes", "warp 1 waits at barrier 0"];
    expect(run(1, &body), Deadlock, &parts);

    // A wait may fail for as long as another warp is at work.
    let body = format!(
        "@%first mbarrier.init.shared.b64 [barrier], 32; bar.sync 0; mov.u32 %r0, 0;
        setp.lt.u32 %p0, %t, 32; @%p0 bra done;
        work: bar.sync 1, 32; add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 20000; @%p0 bra work;
        mbarrier.arrive.shared.b64 _, [barrier]; done: {}",
        wait("0")
    );
    assert_eq!(run(1, &body).unwrap(), each(64, |t| t / 32 * 20000));
}

#[test]
fn values_sent_to_another_block_land_at_its_wait() {
    let send = format!(
        "{NEIGHBOUR} mov.u32 %r4, barrier; mapa.shared::cluster.u32 %r4, %r4, %r2;
        @%first mbarrier.init.shared.b64 [barrier], 2; @%first st.shared.u32 [buffer+256], 0;
        fence.mbarrier_init.release.cluster; {SYNC_CLUSTER} mad.lo.u32 %r0, %rank, 100, %t;
        st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [%r3], %r0, [%r4];
        mapa.shared::cluster.u32 %r5, %buffer, %r2;
        red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u32
            [%r5+256], %t, [%r4];
        elect.sync %r6|%p0, -1; @%p0 mbarrier.arrive.expect_tx.shared::cluster.b64 _, [%r4], 256;"
    );
    let read = "ld.shared.u32 %r0, [%r1];";
    let sum = "ld.shared.u32 %r1, [buffer+256]; add.u32 %r0, %r0, %r1;";
    let found = run(2, &format!("{send} {} {read} {sum} {SYNC_CLUSTER}", wait("0"))).unwrap();
    assert_eq!(found, each(128, |i| (1 - i / 64) * 100 + i % 64 + 2016));
    let early = format!("{send} {SYNC_CLUSTER} {read}");
    assert_eq!(run_as(2, &early, unchecked).unwrap(), [u32::MAX; 128]);
    expect(run(2, &early), MissingWait, &["a wait on its mbarrier"]);
}

#[test]
fn an_asynchronous_store_needs_a_launch_in_clusters() {
    let without_clusters = |_| Launch::new([1; 3], [64, 1, 1]);
    let signalling = "shared::cluster.mbarrier::complete_tx::bytes";
    for send in
        [format!("st.async.{signalling}"), format!("red.async.relaxed.cluster.{signalling}.add")]
    {
        let body = format!(
            "@!%first exit; mbarrier.init.shared.b64 [barrier], 1; st.shared.u32 [buffer], 0;
            mbarrier.arrive.expect_tx.shared.b64 _, [barrier], 4; mov.u32 %r4, barrier;
            {send}.u32 [%buffer], 7, [%r4]; {} ld.shared.u32 %r0, [buffer];",
            wait("0")
        );
        assert_eq!(run(1, &body).unwrap()[0], 7);
        expect(run_as(1, &body, without_clusters), IllegalInstruction, &["a launch in clusters"]);
    }
}

#[test]
fn an_mbarrier_tracks_cp_async() {
    for arrive in [
        "cp.async.mbarrier.arrive.noinc.shared.b64 [barrier];",
        "cp.async.mbarrier.arrive.shared.b64 [barrier]; mbarrier.arrive.shared.b64 _, [barrier];",
    ] {
        // The second copy comes after the arrival, so the wait does not cover it.
        let body = format!(
            "@%first mbarrier.init.shared.b64 [barrier], 64; st.global.u32 [%mine], %t;
            bar.sync 0; mad.lo.u32 %r1, %t, 4, %buffer; cp.async.ca.shared.global [%r1], [%mine], 4;
            {arrive} cp.async.ca.shared.global [%r1+256], [%mine], 4; {}
            xor.b32 %r1, %r1, 128; ld.shared.u32 %r0, [%r1]; ld.shared.u32 %r2, [%r1+256];
            xor.b32 %r0, %r0, %r2;",
            wait("0")
        );
        assert_eq!(run_as(1, &body, unchecked).unwrap(), each(64, |t| !(t ^ 32)));
        expect(run(1, &body), MissingWait, &["[%r1+256]"]);
    }
}

#[test]
fn the_lowest_member_is_elected() {
    let body = "and.b32 %r1, %t, 31; setp.lt.u32 %p0, %r1, 4; @%p0 exit;
        elect.sync %r0|%p0, 0xfffffff0; @%p0 add.u32 %r0, %r0, 100;";
    let wanted = each(64, |t| [0, 104, 4][((t % 32).cmp(&4) as i32 + 1) as usize]);
    assert_eq!(run(1, body).unwrap(), wanted);
}
