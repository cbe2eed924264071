//! `wgmma` and `setmaxnreg`.

use ferrocute_sim::ErrorKind::{Deadlock, IllegalInstruction, InvalidPtx, OutOfBounds};
use ferrocute_sim::{Error, Module, Region};
use half::{bf16, f16};

use crate::support::{
    Aligned, Random, expect, hopper_source, launch, load, one_block, unchecked, wait,
};

/// The bytes of an element, and the bits of a small integer.
fn encode(ty: &str, x: i32) -> (usize, u32) {
    let (half, sign) = (u32::from(f16::from_f32(x as f32).to_bits()), u32::from(x < 0) << 7);
    match ty {
        "f16" => (2, half),
        "bf16" => (2, bf16::from_f32(x as f32).to_bits().into()),
        "f32" | "tf32" => (4, (x as f32).to_bits()),
        "e5m2" => (1, half >> 8),
        "e4m3" => (1, sign | [0, 0x38, 0x40, 0x44][x.unsigned_abs() as usize]),
        "s32" => (4, x as u32),
        _ => (1, x as u8 as u32),
    }
}

fn put(bytes: &mut [u8], at: usize, ty: &str, x: i32) {
    let (width, bits) = encode(ty, x);
    bytes[at..][..width].copy_from_slice(&bits.to_le_bytes()[..width]);
}

/// Lays a matrix out from `start`, in one of the manual's canonical layouts with `cells` 16-byte
/// cells in a swizzled row, and returns its descriptor.
fn lay_out(
    image: &mut [u8],
    start: usize,
    (matrix, ty): (&[Vec<i32>], &str),
    cells: usize,
    transposed: bool,
) -> u64 {
    let width = encode(ty, 0).0;
    let (t, atom) = (16 / width, 128 * cells);
    let (leading, stride) = if cells == 1 { (atom, 2 * atom) } else { (2 * atom, atom) };
    for (i, line) in matrix.iter().enumerate() {
        for (k, &x) in line.iter().enumerate() {
            let at = match (transposed, cells) {
                (false, 1) => i % 8 * 16 + i / 8 * stride + k % t * width + k / t * leading,
                (false, _) => i % 8 * 16 * cells + i / 8 * stride + k * width,
                (true, 1) => i % t * width + i / t * stride + k % 8 * 16 + k / 8 * leading,
                (true, _) => {
                    let row = t * cells;
                    i % row * width + i / row * leading + k % 8 * 16 * cells + k / 8 * stride
                }
            };
            put(image, start + (at ^ (at / 128 % cells * 16)), ty, x);
        }
    }
    let mode = [0, 3, 2, 1][cells.ilog2() as usize];
    let base_offset = if cells == 1 { 0 } else { start / 128 % 8 };
    (start >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | base_offset << 49 | mode << 62) as u64
}

/// A kernel that copies an image to shared memory, and reads and writes each thread's 128 words of
/// D and 4 of A.
fn kernel(instruction: &str, registers: usize, a: &str, rest: &str) -> Module {
    let each = |f: &dyn Fn(usize) -> String| (0..registers).map(f).collect::<Vec<_>>();
    let ptx = hopper_source(&format!(
        ".reg .b32 %s<128>; ld.param.u64 %d0, [image]; ld.param.u64 %d1, [a]; ld.param.u64 %d2, [b];
        ld.param.u32 %r4, [scale]; setp.ne.u32 %p1, %r4, 0;
        and.b32 %r4, %buffer, 0x3ffff; shr.u32 %r4, %r4, 4; cvt.u64.u32 %d3, %r4;
        add.u64 %d1, %d1, %d3; add.u64 %d2, %d2, %d3;
        @%first mbarrier.init.shared.b64 [barrier], 1; bar.sync 0;
        @%first mbarrier.arrive.expect_tx.shared.b64 _, [barrier], 45056;
        @%first cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes
            [buffer], [%d0], 45056, [barrier];
        {} mad.wide.u32 %mine, %t, 528, %out; ld.global.v4.u32 {{%r0, %r1, %r2, %r3}}, [%mine+512];
        {} wgmma.fence.sync.aligned;
        wgmma.mma_async.sync.aligned.{instruction} {{{}}}, {a}, %d2, %p1{rest};
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; {}",
        wait("0"),
        each(&|i| format!("ld.global.u32 %s{i}, [%mine+{}];", 4 * i)).concat(),
        each(&|i| format!("%s{i}")).join(", "),
        each(&|i| format!("st.global.u32 [%mine+{}], %s{i};", 4 * i)).concat(),
    ));
    let params = "out, .param .u64 image, .param .u64 a, .param .u64 b, .param .u32 scale) {";
    load(&ptx.replace("out) {", params))
}

#[test]
fn every_type_and_layout_multiplies() {
    let mut random = Random(9);
    for (n, [d_type, a_type, b_type], in_registers, signs, transposed) in [
        (72, ["f32", "f16", "f16"], false, [1, 1], [false, false]),
        (256, ["f32", "bf16", "bf16"], false, [-1, 1], [true, true]),
        (24, ["f16", "f16", "f16"], true, [-1, -1], [false, true]),
        (8, ["f16", "f16", "f16"], false, [1, 1], [true, false]),
        (16, ["f32", "tf32", "tf32"], true, [1, -1], [false; 2]),
        (16, ["f32", "tf32", "tf32"], false, [1, 1], [false; 2]),
        (40, ["f32", "e4m3", "e5m2"], true, [1, 1], [false; 2]),
        (48, ["s32", "s8", "u8"], false, [1, 1], [false; 2]),
    ] {
        let (width, sum_width) = (encode(a_type, 0).0, encode(d_type, 0).0);
        let (k, [flip_a, flip_b]) = (32 / width, transposed.map(u8::from));
        let rest = match (a_type, width, in_registers) {
            ("s8", ..) => String::new(),
            (_, 2, false) => format!(", {}, {}, {flip_a}, {flip_b}", signs[0], signs[1]),
            (_, 2, true) => format!(", {}, {}, {flip_b}", signs[0], signs[1]),
            _ => format!(", {}, {}", signs[0], signs[1]),
        };
        let name = format!("m64n{n}k{k}.{d_type}.{a_type}.{b_type}");
        let left = if in_registers { "{%r0, %r1, %r2, %r3}" } else { "%d1" };
        let module = kernel(&name, n * sum_width / 8, left, &rest);
        for case in 0..8 {
            let mut matrix = |rows, columns, ty| -> Vec<Vec<i32>> {
                let least = if ty == "u8" { 200 } else { -3 };
                let row = |_| (0..columns).map(|_| least + random.below(7) as i32).collect();
                (0..rows).map(row).collect()
            };
            let (a, b, c) = (matrix(64, k, a_type), matrix(n, k, b_type), matrix(64, n, d_type));
            let (cells, shift, scale) = (1 << (case % 4), case / 4 * 384, i32::from(case != 2));
            let mut image = Box::new(Aligned([0xffu8; 45056]));
            let left = lay_out(&mut image.0, shift, (&a, a_type), cells, transposed[0]);
            let right = lay_out(&mut image.0, 9216 + shift, (&b, b_type), cells, transposed[1]);

            let mut found = Box::new(Aligned([0; 128 * 528]));
            let mut wanted = found.0.to_vec();
            for thread in 0..128 {
                let (row, quad, at) =
                    (thread / 32 * 16 + thread % 32 / 4, thread % 4, thread * 528);
                for i in 0..k / 2 {
                    let (register, packed) = (i / (4 / width), 4 / width);
                    let column = register / 2 * k / 2 + quad * packed + i % packed;
                    for bytes in [&mut found.0[..], &mut wanted] {
                        put(bytes, at + 512 + i * width, a_type, a[row + register % 2 * 8][column]);
                    }
                }
                for i in 0..n / 2 {
                    let (row, column) = (row + i / 2 % 2 * 8, i / 4 * 8 + quad * 2 + i % 2);
                    let product: i32 = a[row].iter().zip(&b[column]).map(|(a, b)| a * b).sum();
                    let sum = signs[0] * signs[1] * product + scale * c[row][column];
                    put(&mut found.0, at + i * sum_width, d_type, c[row][column]);
                    put(&mut wanted, at + i * sum_width, d_type, sum);
                }
            }
            let memory = [Region::new("out", &mut found.0), Region::read_only("image", &image.0)];
            let [out, image] = memory.each_ref().map(Into::into);
            let params = [out, image, left.into(), right.into(), scale.into()];
            module.kernel("k").unwrap().launch(&one_block(128), &params, &memory).unwrap();
            assert!(found.0[..] == wanted, "{name}, case {case}");
        }
    }
}

fn run(threads: u32, body: &str) -> Result<(), Error> {
    let ptx = hopper_source(body).replace("out) {", "out) .maxnreg 168 {");
    launch(&load(&ptx), &unchecked(one_block(threads)), &mut [])
}

#[test]
fn misused_wgmma() {
    // Both operands are the 128 bytes at the descriptor's start.
    let start = "shr.u32 %r4, %buffer, 4; cvt.u64.u32 %d0, %r4;";
    let fence = "wgmma.fence.sync.aligned;";
    let mma = "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r0, %r1, %r2, %r3}, %d0, %d0, 0,
        1, 1, 0, 0; wgmma.commit_group.sync.aligned;";
    let two = format!(
        "{start} {fence} {mma} add.u64 %d0, %d0, 8; {mma} wgmma.wait_group.sync.aligned 1;"
    );
    run(128, &format!("{two} st.shared.u32 [buffer+124], 0;")).unwrap();
    let early = run(128, &format!("{two} st.shared.u32 [buffer+128], 0;"));
    expect(early, IllegalInstruction, &["operand of a `wgmma` that has not been waited for"]);
    expect(run(96, fence), IllegalInstruction, &["only 96 threads"]);
    expect(run(128, &format!("{start} {mma}")), IllegalInstruction, &["no `wgmma.fence`"]);
    let null = run(128, &format!("mov.u64 %d0, 0; {fence} {mma}"));
    expect(null, OutOfBounds, &["the descriptor of A"]);
    let varied = run(128, &format!("cvt.u64.u32 %d0, %t; {fence} {mma}"));
    expect(varied, IllegalInstruction, &["disagree on the descriptor of A"]);
    let plain = Module::parse(&hopper_source(fence).replace("sm_90a", "sm_90"));
    expect(plain, InvalidPtx, &["sm_90a"]);
}

#[test]
fn registers_come_from_other_warpgroups() {
    let trade = |less: u32, more: u32| {
        format!(
            "setp.ge.u32 %p0, %t, 256; @%p0 bra less; setmaxnreg.inc.sync.aligned.u32 {more};
            bra done; less: setmaxnreg.dec.sync.aligned.u32 {less}; done: bar.sync 0;"
        )
    };
    run(384, &trade(40, 232)).unwrap();
    expect(run(384, &trade(40, 240)), Deadlock, &["warps 4 to 7 wait", "its 240 registers"]);
    expect(run(288, &trade(40, 168)), IllegalInstruction, &["only 32 threads"]);
    for (less, more) in [(16, 232), (40, 228), (40, 264)] {
        expect(Module::parse(&hopper_source(&trade(less, more))), InvalidPtx, &["multiple of 8"]);
    }
}
