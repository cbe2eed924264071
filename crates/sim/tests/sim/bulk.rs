//! Bulk copies, with and without tensor maps.

use ferrocute_sim::ErrorKind::{
    IllegalInstruction, Misaligned, MissingWait, OutOfBounds, Unsupported,
};
use ferrocute_sim::{Error, Launch, Module, Region};

use crate::driver::{Map, last_error};
use crate::support::{
    Aligned, Random, SYNC_CLUSTER, each, expect, hopper, hopper_source, launch, load, one_block,
    unchecked, wait,
};

const TO_SHARED: &str = "shared::cluster.global.mbarrier::complete_tx::bytes";
const INIT: &str = "mbarrier.init.shared.b64 [barrier], 1; fence.proxy.async;";
const FLUSH: &str = "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;";

/// The words of a tensor, and of a copy of the buffer in shared memory.
const WORDS: usize = 4096;
type Words = Box<Aligned<[u32; WORDS]>>;

fn words(f: impl FnMut(usize) -> u32) -> Words {
    Box::new(Aligned(std::array::from_fn(f)))
}

/// A kernel with a tensor map at `%d7`, and five coordinates from `%r20`, a size in `%r25` and an
/// offset into the buffer in `%r26`. `%r27` is the address at that offset.
fn with_map(body: &str) -> Module {
    let numbers: String =
        (0..7).map(|i| format!("ld.param.u32 %r2{i}, [numbers+{}];", 4 * i)).collect();
    let ptx = hopper_source(&format!(
        "cvta.param.u64 %d7, map; prefetch.tensormap [%d7]; {numbers}
        add.u32 %r27, %buffer, %r26; {INIT} {body}"
    ));
    load(&ptx.replace("out) {", "out, .param .align 64 .b8 map[128], .param .u32 numbers[7]) {"))
}

fn tile(rank: usize) -> String {
    format!("[%d7, {{{}}}]", ["%r20", "%r21", "%r22", "%r23", "%r24"][..rank].join(", "))
}

/// Loads a box, and copies the buffer to `out`.
fn loader(rank: usize) -> Module {
    let (tile, wait) = (tile(rank), wait("0"));
    with_map(&format!(
        "cp.async.bulk.prefetch.tensor.{rank}d.L2.global {tile};
        mbarrier.arrive.expect_tx.shared.b64 _, [barrier], %r25;
        cp.async.bulk.tensor.{rank}d.{TO_SHARED}.L2::cache_hint [%r27], {tile}, [barrier], %d0;
        {wait} cp.async.bulk.global.shared::cta.bulk_group [%out], [buffer], 16384; {FLUSH}"
    ))
}

/// Copies `out` to the buffer, and stores a box.
fn storer(rank: usize, reduce: &str, operation: &str) -> Module {
    let (tile, wait) = (tile(rank), wait("0"));
    with_map(&format!(
        "mbarrier.arrive.expect_tx.shared.b64 _, [barrier], 16384;
        cp.async.bulk.{TO_SHARED} [buffer], [%out], 16384, [barrier]; {wait}
        cp{reduce}.async.bulk.tensor.{rank}d.global.shared::cta{operation}.tile.bulk_group
            {tile}, [%r27];
        cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"
    ))
}

fn copy(
    module: &Module,
    map: &Map,
    numbers: [i32; 7],
    tensor: &mut Words,
    image: &mut Words,
) -> Result<(), Error> {
    let memory = [Region::new("out", &mut image.0), Region::new("tensor", &mut tensor.0)];
    let map = Map { address: memory[1].address(), ..*map }.encode().unwrap();
    let numbers = numbers.map(i32::to_le_bytes);
    let params = [(&memory[0]).into(), map[..].into(), numbers.as_flattened().into()];
    module.kernel("k")?.launch(&unchecked(one_block(1)), &params, &memory)
}

/// The word in the buffer of each element of a box, and its word in the tensor if it has one.
fn places(map: &Map, corner: &[i32], offset: usize) -> Vec<(usize, Option<usize>)> {
    let mut elements = vec![Some(0)];
    for i in (0..map.rank as usize).rev() {
        let stride = if i == 0 { 1 } else { map.strides[i - 1] as usize / 4 };
        let indices = (corner[i]..).take(map.tile[i] as usize).step_by(map.steps[i] as usize);
        let inside = |x: i32| (0..map.extents[i] as i32).contains(&x).then_some(x as usize);
        let along = |outer: &Option<usize>| -> Vec<_> {
            indices.clone().map(|x| Some((*outer)? + inside(x)? * stride)).collect()
        };
        elements = elements.iter().flat_map(along).collect();
    }
    // Each line of 128 bytes has its 16-byte cells permuted by its number.
    let swizzled = |word: usize| {
        let (line, cell) = (word / 32, word / 4 % 8);
        line * 32 + (cell ^ (line % (1 << map.swizzle))) * 4 + word % 4
    };
    (offset / 4..).map(swizzled).zip(elements).collect()
}

#[test]
fn boxes_are_loaded_and_stored() {
    let mut random = Random(5);
    for rank in 1..=5 {
        let kernels = [loader(rank), storer(rank, "", ""), storer(rank, ".reduce", ".add")];
        for case in 0..60 {
            let mut map = Map { rank: rank as u32, swizzle: random.below(4) as u32, ..Map::WORDS };
            map.extents[0] = 1 + random.below(40) as u64;
            map.tile[0] =
                if map.swizzle == 0 { 4 + 4 * random.below(5) as u32 } else { 4 << map.swizzle };
            let (mut numbers, mut stride) = ([0; 7], 160);
            let (kind, most) = (case % 3, [0, 0, 24, 6, 4, 3][rank]);
            let back = i32::from(kind == 0);
            numbers[0] = 4 * (random.below(4) as i32 - back);
            for (i, coordinate) in numbers.iter_mut().enumerate().take(rank).skip(1) {
                (map.extents[i], map.strides[i - 1]) = (1 + random.below(most) as u64, stride);
                (map.tile[i], map.steps[i]) = (1 + random.below(most) as u32, 1 + case as u32 % 2);
                *coordinate = random.below(2) as i32 - back;
                stride *= map.extents[i];
            }
            let offset = 128 * random.below(8);
            // A store writes the whole of a row's last 16 bytes.
            let mut reached = map;
            reached.extents[0] = map.extents[0].next_multiple_of(if kind == 0 { 1 } else { 4 });
            let places = places(&reached, &numbers, offset);
            numbers[5..].copy_from_slice(&[4 * places.len() as i32, offset as i32]);
            let (mut tensor, mut image) = (words(|i| 1 + i as u32), words(|i| (i as u32) << 16));
            let mut wanted = if kind == 0 { [u32::MAX; WORDS] } else { tensor.0 };
            for (near, far) in places {
                match (kind, far) {
                    (0, _) => wanted[near] = far.map_or(0, |far| tensor.0[far]),
                    (1, Some(far)) => wanted[far] = image.0[near],
                    (_, Some(far)) => wanted[far] += image.0[near],
                    (_, None) => {}
                }
            }
            copy(&kernels[kind], &map, numbers, &mut tensor, &mut image).unwrap();
            assert!(wanted == if kind == 0 { image.0 } else { tensor.0 }, "{map:?} {numbers:?}");
        }
    }
}

#[test]
fn float_tensors_are_rounded_filled_and_summed() {
    let (mut tensor, mut image) = (words(|_| 1.0007f32.to_bits()), words(|_| 0));
    let map = Map { rank: 1, data_type: 11, extents: [2; 5], fill: 1, ..Map::WORDS };
    copy(&loader(1), &map, [0, 0, 0, 0, 0, 16, 0], &mut tensor, &mut image).unwrap();
    assert_eq!(f32::from_bits(image.0[1]), 1.0 + 1.0 / 1024.0);
    assert!(f32::from_bits(image.0[2]).is_nan());

    // In f16, (1, 2) + (1, 1).
    let (mut tensor, mut image) = (words(|_| 0x4000_3c00), words(|_| 0x3c00_3c00));
    let map = Map { rank: 1, data_type: 6, tile: [8; 5], ..Map::WORDS };
    copy(&storer(1, ".reduce", ".add"), &map, [0; 7], &mut tensor, &mut image).unwrap();
    assert_eq!(tensor.0[3..5], [0x4200_4000, 0x4000_3c00]);
    let bitwise = copy(&storer(1, ".reduce", ".xor"), &map, [0; 7], &mut tensor, &mut image);
    expect(bitwise, IllegalInstruction, &["does not apply"]);
}

#[test]
fn misused_tensor_copies() {
    let (load, store, map) = (loader(2), storer(2, "", ""), Map::WORDS);
    for (module, map, [x, y, offset], kind, part) in [
        (&load, map, [1, 0, 0], Misaligned, "element 1 of its rows"),
        (&load, map, [0, 0, 64], Misaligned, "aligned to 128"),
        (&load, map, [0, 0, 1 << 16], OutOfBounds, "the copy's buffer"),
        (&load, Map { rank: 3, ..map }, [0; 3], IllegalInstruction, "has 3 dimensions"),
        (&load, Map { swizzle: 3, ..map }, [0; 3], Unsupported, "shorter than its swizzle"),
        (&load, Map { strides: [1 << 39; 4], ..map }, [0; 3], OutOfBounds, "a read of 16 bytes"),
        (&store, map, [0, -1, 0], IllegalInstruction, "negative"),
    ] {
        let numbers = [x, y, 0, 0, 0, 64, offset];
        expect(copy(module, &map, numbers, &mut words(|_| 0), &mut words(|_| 0)), kind, &[part]);
    }
}

#[test]
fn a_kernel_can_change_a_tensor_map() {
    let run = |change: &str| {
        let module = hopper(&format!(
            "{INIT} mbarrier.arrive.expect_tx.shared.b64 _, [barrier], 128;
            cp.async.bulk.{TO_SHARED} [buffer], [%out], 128, [barrier]; {}
            ld.shared.u64 %d1, [buffer]; {change}
            tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned
                [%out], [buffer], 128;
            fence.proxy.tensormap::generic.acquire.gpu [%out], 128;
            mbarrier.arrive.expect_tx.shared.b64 _, [barrier], 16;
            cp.async.bulk.tensor.1d.{TO_SHARED} [buffer+128], [%out, {{%t}}], [barrier]; {}
            ld.shared.v2.u64 {{%d2, %d3}}, [buffer+128]; st.global.v2.u64 [%out], {{%d2, %d3}};",
            wait("0"),
            wait("1")
        ));
        let tensor = words(|i| 7 * i as u32);
        let input = Region::read_only("tensor", &tensor.0);
        let mut map =
            Aligned(Map { rank: 1, address: input.address(), ..Map::WORDS }.encode().unwrap());
        let memory = [Region::new("map", &mut map.0), input];
        module.kernel("k")?.launch(&one_block(1), &[(&memory[0]).into()], &memory)?;
        Ok(zerocopy::IntoBytes::as_bytes(&map.0)[..16]
            .iter()
            .step_by(4)
            .copied()
            .collect::<Vec<_>>())
    };
    let change = |bytes: u32, extent: u32| {
        run(&format!(
            "add.u64 %d1, %d1, {bytes};
            tensormap.replace.tile.global_address.shared::cta.b1024.b64 [buffer], %d1;
            tensormap.replace.tile.global_dim.shared::cta.b1024.b32 [buffer], 0, {extent};"
        ))
    };
    assert_eq!(change(16, 3).unwrap(), [28, 35, 42, 0]);
    expect(change(8, 3), IllegalInstruction, &["aligned to 16 bytes"]);
    expect(change(0, 0), IllegalInstruction, &["an extent of 0"]);
    let stride = "tensormap.replace.tile.global_stride.shared::cta.b1024.b64 [buffer], 0, 8;";
    assert_eq!(run(stride).unwrap(), [0, 7, 14, 21]);
}

#[test]
fn a_tensor_map_can_be_in_global_memory() {
    let module = hopper(&format!(
        "{INIT} mbarrier.arrive.expect_tx.shared.b64 _, [barrier], 16;
        fence.proxy.tensormap::generic.acquire.gpu [%out], 128;
        cp.async.bulk.tensor.1d.{TO_SHARED} [buffer], [%out, {{%t}}], [barrier]; {}
        ld.shared.u32 %r0, [buffer+4]; st.global.u32 [%out], %r0;",
        wait("0")
    ));
    let tensor = words(|i| 7 * i as u32);
    let input = Region::read_only("tensor", &tensor.0);
    let mut map =
        Aligned(Map { rank: 1, address: input.address(), ..Map::WORDS }.encode().unwrap());
    let run = |map: &mut [u8]| {
        let memory = [Region::new("map", map), Region::read_only("tensor", &tensor.0)];
        module.kernel("k")?.launch(&one_block(1), &[(&memory[0]).into()], &memory)
    };
    run(&mut map.0).unwrap();
    assert_eq!(map.0[..4], [7, 0, 0, 0]);
    map.0[16] ^= 1;
    expect(run(&mut map.0), IllegalInstruction, &["not made by"]);
}

#[test]
fn the_driver_refuses_what_tma_cannot_describe() {
    let map = Map::WORDS;
    assert!(Map { extents: [1 << 32; 5], strides: [(1 << 40) - 16; 4], ..map }.encode().is_ok());
    for (map, part) in [
        (Map { rank: 0, ..map }, "tensorRank is 0"),
        (Map { rank: 6, ..map }, "tensorRank is 6"),
        (Map { data_type: 13, ..map }, "tensorDataType"),
        (Map { address: 8, ..map }, "globalAddress"),
        (Map { extents: [4, 0, 1, 1, 1], ..map }, "globalDim[1] is 0"),
        (Map { extents: [(1 << 32) + 1; 5], ..map }, "globalDim[0]"),
        (Map { strides: [24; 4], ..map }, "globalStrides[0] is 24"),
        (Map { strides: [1 << 40; 4], ..map }, "globalStrides[0]"),
        (Map { tile: [4, 257, 1, 1, 1], ..map }, "boxDim[1] is 257"),
        (Map { tile: [6; 5], ..map }, "24 bytes, not a multiple of 16"),
        (Map { tile: [32; 5], swizzle: 2, ..map }, "more than the swizzle's 64"),
        (Map { steps: [9; 5], ..map }, "elementStrides[0] is 9"),
        (Map { swizzle: 4, ..map }, "swizzle is 4"),
        (Map { fill: 1, ..map }, "NaN"),
    ] {
        assert_eq!(map.encode(), Err(1), "{part}");
        assert!(last_error().contains(part), "{}", last_error());
    }
}

/// Runs `body` in a cluster of single threads, on the numbers from 0 to 31.
fn run(blocks: u32, body: &str) -> Result<Vec<u32>, Error> {
    run_in(Launch::new([blocks, 1, 1], [1, 1, 1]).with_cluster([blocks, 1, 1]), body)
}

fn run_in(shape: Launch, body: &str) -> Result<Vec<u32>, Error> {
    let mut words = each(32, |i| i);
    launch(&hopper(&format!("{INIT} {body}")), &shape, &mut words).map(|()| words)
}

#[test]
fn a_load_lands_when_its_phase_is_seen() {
    let body = format!(
        "mbarrier.arrive.expect_tx.shared.b64 _, [barrier], 16;
        cp.async.bulk.prefetch.L2.global [%out], 32;
        cp.async.bulk.{TO_SHARED} [buffer], [%out+16], 16, [barrier];
        cp.async.bulk.{TO_SHARED} [buffer+16], [%out+32], 16, [barrier];
        ld.shared.u32 %r0, [buffer]; {} ld.shared.u32 %r1, [buffer]; ld.shared.u32 %r2, [buffer+16];
        mbarrier.arrive.expect_tx.shared.b64 _, [barrier], 16; {} ld.shared.u32 %r3, [buffer+16];
        st.global.v4.u32 [%out], {{%r0, %r1, %r2, %r3}};",
        wait("0"),
        wait("1")
    );
    assert_eq!(run_in(unchecked(one_block(1)), &body).unwrap()[..4], [u32::MAX, 4, u32::MAX, 8]);
    let long = format!("cp.async.bulk.{TO_SHARED} [buffer], [%out], 256, [barrier];");
    expect(run(1, &long), OutOfBounds, &["0 bytes past the end of `out`"]);
}

#[test]
fn a_store_is_as_late_as_its_waits_allow() {
    let store = |to: u32| {
        format!(
            "cp.async.bulk.global.shared::cta.bulk_group [%out+{to}], [buffer], 16;
            cp.async.bulk.commit_group;"
        )
    };
    let body = format!(
        "st.shared.u32 [buffer], 100; {} {} st.shared.u32 [buffer], 101;
        cp.async.bulk.wait_group.read 1; st.shared.u32 [buffer], 102; ld.global.u32 %r0, [%out+16];
        cp.async.bulk.wait_group 0; ld.global.u32 %r1, [%out+16];
        st.global.v2.u32 [%out], {{%r0, %r1}};",
        store(16),
        store(32)
    );
    let found = run_in(unchecked(one_block(1)), &body).unwrap();
    assert_eq!([0, 1, 4, 8].map(|i| found[i]), [4, 101, 101, 102]);
    let unwaited = format!("st.shared.v2.u64 [buffer], {{7, 7}}; {}", store(0));
    expect(run(1, &unwaited), MissingWait, &["bulk_group [%out+0]", "the block ended"]);
    assert_eq!(run_in(unchecked(one_block(1)), &unwaited).unwrap()[..2], [7, 0]);
}

#[test]
fn copies_reach_other_blocks() {
    // Rank 0 multicasts to ranks 0 and 2, and rank 2 passes the data on to rank 1.
    let body = format!(
        "mbarrier.arrive.expect_tx.shared.b64 _, [barrier], 16; {SYNC_CLUSTER}
        setp.eq.u32 %p0, %rank, 0; mov.b16 %h0, 5;
        @%p0 cp.async.bulk.{TO_SHARED}.multicast::cluster [buffer], [%out+64], 16, [barrier], %h0;
        {} setp.eq.u32 %p0, %rank, 2; mapa.shared::cluster.u32 %r1, %buffer, 1;
        mov.u32 %r2, barrier; mapa.shared::cluster.u32 %r2, %r2, 1;
        @%p0 cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes
            [%r1], [buffer], 16, [%r2];
        {SYNC_CLUSTER} mad.wide.u32 %d0, %rank, 16, %out;
        cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%d0], [buffer], 16; {FLUSH}",
        wait("0")
    );
    assert_eq!(run(3, &body).unwrap()[..12], each(12, |i| i + 16 + i % 4));
    expect(run(2, &body), IllegalInstruction, &["mask 0x5 does not suit a cluster of 2"]);
}
