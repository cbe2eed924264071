//! The checks for races, missing waits, uninitialised memory and divergent barriers.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use ferrocute_sim::ErrorKind::{DivergentBarrier, MissingWait, Race, Uninitialised};
use ferrocute_sim::{Error, Launch, Module};

use crate::support::{
    Random, SYNC_CLUSTER, expect, hopper, hopper_source, launch, one_block, wait,
};

/// Runs `body` with the address of the thread's own word of the buffer in `%r1`.
fn run(threads: u32, body: &str) -> Result<(), Error> {
    let module = hopper(&format!("mad.lo.u32 %r1, %t, 4, %buffer; {body}"));
    launch(&module, &one_block(threads), &mut [0; 128])
}

const THREADS: usize = 96;

/// A random kernel, and what a vector clock for each thread says of it.
struct Trial {
    body: String,
    clocks: [[u32; THREADS]; THREADS],
    /// The thread, time, bytes and direction of each access.
    accesses: Vec<(usize, u32, std::ops::Range<usize>, bool)>,
    has_race: bool,
}

impl Trial {
    fn access(&mut self, random: &mut Random, step: usize) {
        let (width, writes) = (1 << random.below(5), random.below(3) == 0);
        let count = 1 + random.below(if writes { 3 } else { 40 });
        let (first, stride, start) = (random.below(THREADS), random.below(2), random.below(8));
        let place = |thread: usize| (thread * stride + start) * width % 64;
        let (ty, value) = match width {
            16 => (".v4.b32".into(), "{%r0, %r0, %r0, %r0}"),
            8 => (".v2.b32".into(), "{%r0, %r0}"),
            _ => (format!(".b{}", 8 * width), "%r0"),
        };
        // No two writes have a byte in common, since those that agree are no race.
        self.body += &format!(
            "sub.u32 %r2, %t, {first}; setp.lt.u32 %p0, %r2, {count}; add.u32 %r0, %r2, {};
            mul.lo.u32 %r0, %r0, 0x01010101; mad.lo.u32 %r1, %t, {}, {}; and.b32 %r1, %r1, 63;
            add.u32 %r1, %r1, %buffer;",
            3 * step,
            stride * width,
            start * width
        );
        self.body += &match writes {
            true => format!("@%p0 st.shared{ty} [%r1], {value};"),
            false => format!("@%p0 ld.shared{ty} {value}, [%r1];"),
        };
        for thread in first..THREADS.min(first + count) {
            let bytes = place(thread)..place(thread) + width;
            self.clocks[thread][thread] += 1;
            self.has_race |= self.accesses.iter().any(|(other, time, theirs, wrote)| {
                let overlaps = theirs.start < bytes.end && bytes.start < theirs.end;
                overlaps && (writes || *wrote) && self.clocks[thread][*other] < *time
            });
            self.accesses.push((thread, self.clocks[thread][thread], bytes, writes));
        }
    }

    fn synchronise(&mut self, random: &mut Random) {
        let (first, count, instruction) = match random.below(6) {
            0..2 => (0, THREADS, "bar.sync 0".into()),
            2 => (0, 64, "bar.sync 1, 64".into()),
            3 => (32, 64, "bar.sync 2, 64".into()),
            4 => (32 * random.below(3), 32, "bar.warp.sync -1".into()),
            _ => {
                let lane = 8 * random.below(3);
                (32 * random.below(3) + lane, 16, format!("bar.warp.sync {}", 0xffff_u32 << lane))
            }
        };
        self.body += &format!(
            "sub.u32 %r2, %t, {first}; setp.lt.u32 %p0, %r2, {count}; @%p0 {instruction};"
        );
        let members = &mut self.clocks[first..first + count];
        let joined = std::array::from_fn(|i| members.iter().map(|it| it[i]).max().unwrap());
        members.fill(joined);
    }
}

#[test]
fn races_are_just_those_that_the_definition_gives() {
    let (mut random, mut racy) = (Random(11), 0);
    for _ in 0..2000 {
        let clocks = [[0; THREADS]; THREADS];
        let mut trial =
            Trial { body: String::new(), clocks, accesses: Vec::new(), has_race: false };
        for step in 0..2 + random.below(8) {
            trial.access(&mut random, step);
            (0..random.below(4)).for_each(|_| trial.synchronise(&mut random));
        }
        let module = Module::parse(&hopper_source(&trial.body)).unwrap();
        let found = launch(&module, &one_block(THREADS as u32), &mut []);
        let kind = found.as_ref().err().map(Error::kind);
        assert_eq!(kind, trial.has_race.then_some(Race), "{found:?}\n{}", trial.body);
        racy += u32::from(trial.has_race);
    }
    assert!((400..1600).contains(&racy), "{racy}");
}

#[test]
fn one_early_reader_is_remembered_among_many() {
    // Warp 1 reads once and takes no part in the barrier; warps 2 and 3 read over and over.
    let body = |members: u32| {
        format!(
            "shr.u32 %r2, %t, 5; setp.eq.u32 %p0, %r2, 0; setp.eq.u32 %p1, %r2, 1; mov.u32 %r3, 0;
            @%p0 bra meet; again: ld.shared.u32 %r0, [buffer]; ld.shared.u32 %r0, [buffer];
            add.u32 %r3, %r3, 1; setp.lt.and.u32 %p2, %r3, 3000, !%p1; @%p2 bra again;
            setp.eq.and.u32 %p2, {members}, 96, %p1; @%p2 exit;
            meet: bar.sync 1, {members}; @%first st.shared.u32 [buffer], 1;"
        )
    };
    run(128, &body(128)).unwrap();
    expect(run(128, &body(96)), Race, &["this write", "the read by thread (32, 0, 0)"]);
}

#[test]
fn taint_follows_the_bits_that_come_from_uninitialised_memory() {
    // Only the low half of each word is written.
    let start = ".local .u32 slot[2]; st.shared.u16 [%r1], 5; ld.shared.u32 %r2, [%r1];";
    for (harmless, harmful) in [
        ("and.b32 %r0, %r2, 0xffff;", "and.b32 %r0, %r2, 0x1ffff;"),
        ("shl.b32 %r0, %r2, 16;", "shr.u32 %r0, %r2, 16;"),
        ("prmt.b32 %r0, %r2, 0, 0x1010;", "prmt.b32 %r0, %r2, 0, 0x1012;"),
        ("sub.u32 %r0, %r2, %r2;", "add.u32 %r0, %r2, %r2;"),
        ("selp.b32 %r0, 1, %r2, 1;", "selp.b32 %r0, 1, %r2, %first;"),
        ("mov.u32 %r0, %r2; mov.u32 %r0, 1;", "mov.u32 %r0, %r2; @%first mov.u32 %r0, 1;"),
        (
            "mov.u32 %r0, 1; setp.lt.s32 %p0, %r2, 0; @%p0 mov.u32 %r0, 1;",
            "mov.u32 %r0, 1; setp.lt.s32 %p0, %r2, 0; @%p0 mov.u32 %r0, 2;",
        ),
        (
            "setp.lt.s32 %p1, %r2, 0; setp.gt.and.u32 %p0, %t, 99, %p1; selp.b32 %r0, 1, 2, %p0;",
            "setp.lt.s32 %p1, %r2, 0; setp.lt.and.u32 %p0, %t, 99, %p1; selp.b32 %r0, 1, 2, %p0;",
        ),
        (
            "st.local.u32 [slot], %r2; ld.local.u16 %r0, [slot];",
            "st.local.u32 [slot], %r2; ld.local.u16 %r0, [slot+2];",
        ),
        (
            "mov.b32 {%h0, %h1}, %r2; cvt.u32.u16 %r3, %h0; redux.sync.add.u32 %r0, %r3, -1;",
            "redux.sync.max.u32 %r0, %r2, -1;",
        ),
        (
            "movmatrix.sync.aligned.m8n8.trans.b16 %r0, %r2; and.b32 %r3, %t, 4;
            setp.ne.u32 %p0, %r3, 0; @%p0 mov.u32 %r0, 0;",
            "movmatrix.sync.aligned.m8n8.trans.b16 %r0, %r2; and.b32 %r0, %r0, 0xffff;",
        ),
        (
            "mad.lo.u32 %r3, %t, 16, %buffer;
            stmatrix.sync.aligned.m8n8.x1.trans.shared.b16 [%r3+512], {%r2};
            ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%r0}, [%r3+512]; shl.b32 %r0, %r0, 16;",
            "mad.lo.u32 %r3, %t, 16, %buffer;
            stmatrix.sync.aligned.m8n8.x1.trans.shared.b16 [%r3+512], {%r2};
            ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%r3+512]; shl.b32 %r0, %r0, 16;",
        ),
    ] {
        let run = |middle| run(32, &format!("{start} {middle} st.global.u32 [%mine], %r0;"));
        run(harmless).unwrap_or_else(|error| panic!("{harmless}: {error}"));
        expect(run(harmful), Uninitialised, &["st.global"]);
    }
}

/// A `wgmma` whose A has all its rows in the buffer's first 128 bytes, with B in the next 128.
const MULTIPLY: &str = "shr.u32 %r4, %buffer, 4; cvt.u64.u32 %d0, %r4; add.u64 %d1, %d0, 8;
    wgmma.fence.sync.aligned;
    wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r8, %r9, %r10, %r11}, %d0, %d1, 0,
        1, 1, 0, 0;
    wgmma.commit_group.sync.aligned;";
const WAIT: &str = "wgmma.wait_group.sync.aligned 0;";

#[test]
fn wgmma_taints_only_the_columns_that_were_not_written() {
    // The last row of B, which makes column 7, is left out.
    let start = format!(
        "setp.lt.u32 %p0, %t, 60; @%p0 st.shared.u32 [%r1], 0x3c003c00; bar.sync 0;
        {MULTIPLY} {WAIT}"
    );
    run(128, &format!("{start} st.global.u32 [%mine], %r8;")).unwrap();
    let odd = run(128, &format!("{start} st.global.u32 [%mine], %r9;"));
    expect(odd, Uninitialised, &["thread (3, 0, 0), at `st.global", "byte 240"]);
}

#[test]
fn wgmma_needs_a_barrier_before_it_and_a_wait_after_it() {
    let run = |before, after: &str| {
        run(128, &format!("st.shared.u32 [%r1], 0; {before} {MULTIPLY} {after}"))
    };
    expect(run("", WAIT), Race, &["this `wgmma`", "the write by"]);
    let (moved, used) = ("mov.b32 %r0, %r8;", "st.global.u32 [%mine], %r0;");
    run("bar.sync 0;", &format!("{moved} {WAIT} {used}")).unwrap();
    expect(run("bar.sync 0;", &format!("{moved} {used} {WAIT}")), MissingWait, &["st.global"]);
}

#[test]
fn an_mbarrier_is_set_up_before_a_barrier_and_orders_the_copies_that_it_tracks() {
    let body = |barrier: &str, wait: &str| {
        format!(
            "@%first mbarrier.init.shared.b64 [barrier], 64; {barrier}
            cp.async.ca.shared.global [%r1], [%mine], 4;
            cp.async.mbarrier.arrive.noinc.shared.b64 [barrier]; bar.sync 0; {wait}
            xor.b32 %r1, %r1, 128; ld.shared.u32 %r0, [%r1];"
        )
    };
    run(64, &body("bar.sync 0;", &wait("0"))).unwrap();
    expect(run(64, &body("", &wait("0"))), Race, &["cp.async.mbarrier.arrive"]);
    expect(run(64, &body("bar.sync 0;", "")), MissingWait, &["a wait on its mbarrier"]);
}

#[test]
fn threads_may_leave_before_a_barrier_but_not_go_around_it() {
    let (start, work) =
        ("setp.ge.u32 %p0, %t, 40; st.shared.u32 [%r1], 1;", "st.global.u32 [%mine], 1;");
    run(128, &format!("{start} @%p0 exit; bar.sync 0; ld.shared.u32 %r0, [%r1+256]; {work}"))
        .unwrap();
    expect(
        run(128, &format!("{start} @!%p0 bar.sync 0; {work}")),
        DivergentBarrier,
        &["(40, 0, 0)"],
    );
    let apart = |barrier| format!("{start} @%p0 {barrier} 0; @!%p0 {barrier} 0; {work}");
    run(128, &apart("barrier.sync")).unwrap();
    expect(run(128, &apart("bar.sync")), DivergentBarrier, &["of the same warp"]);
    let extra = format!("setp.lt.u32 %p0, %t, 32; @%p0 bar.sync 0;\n bar.sync 0; {work}");
    expect(run(64, &extra), DivergentBarrier, &["were paired with"]);
}

thread_local! {
    /// The bytes that this thread holds, and the most that it has held.
    static HELD: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

struct Peaks;

// SAFETY: it passes everything on to the system's allocator.
unsafe impl GlobalAlloc for Peaks {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let now = HELD.get().0 + layout.size() as isize;
        HELD.set((now, HELD.get().1.max(now)));
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        HELD.set((HELD.get().0 - layout.size() as isize, HELD.get().1));
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(address, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Peaks = Peaks;

#[test]
fn the_memory_of_the_checks_does_not_grow_with_the_grid() {
    let module = hopper(&format!(
        "mad.lo.u32 %r1, %t, 4, %buffer; st.shared.u16 [%r1], 1; {SYNC_CLUSTER}
        ld.shared.u32 %r0, [buffer]; mov.u32 %r2, %ctaid.x; mad.wide.u32 %d0, %r2, 4, %out;
        atom.global.add.u32 %r3, [%d0], 1; add.u32 %r0, %r0, %r3; st.shared.u32 [%r1+512], %r0;"
    ));
    let peak = |blocks| {
        let mut words = [0; 2000];
        HELD.set((0, 0));
        let shape = Launch::new([blocks, 1, 1], [128, 1, 1]).with_cluster([2, 1, 1]);
        launch(&module, &shape, &mut words).unwrap();
        HELD.get().1
    };
    assert_eq!(peak(4), peak(2000));
}
