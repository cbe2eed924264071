//! What the emitted text looks like, and what is refused.

use ferrocute_ir::BinaryOp::*;
use ferrocute_ir::DType::*;
use ferrocute_ir::{
    Arch, Builder, Code, CompareOp, Effect, Facts, Instruction, Kernel, Location, Op, Slot, Space,
    UnaryOp, Unroll,
};
use ferrocute_ptx::emit;

use crate::support::{Row, accept, assembler, kernel, ptx, special_register};

/// Sums a strided row, with a guarded load, and returns early.
fn row_sum() -> Kernel {
    let mut b = Builder::new();
    let [input, output, length] = [U64, U64, I32].map(|dtype| b.parameter(dtype));
    b.set_location(Location::new("/home/user/sum.py", 10));
    let thread = special_register(&mut b, "tid.x", 128);
    let outside = b.compare(CompareOp::Le, length, thread);
    b.begin_if(outside);
    b.leave(b.function().body(), &[]);
    b.end();

    b.set_location(Location::new("/home/user/sum.py", 11));
    let (bounds, zero) = ([0, 1024, 128].map(|bound| b.integer(I32, bound)), b.float(F32, 0.0));
    let (body, carried) = b.begin_for(bounds, &[zero], Unroll::Never);
    b.set_location(Location::new("/home/user/sum.py", 12));
    let inside = b.compare(CompareOp::Lt, carried[0], length);
    let index = b.convert(carried[0], U64);
    let offset = b.binary_with(Mul, index, 12);
    let address = b.binary(Add, input, offset);
    let address = b.binary_with(Add, address, -16);
    let then = b.begin_if(inside);
    let loaded = b.load(Space::Global, address, F32, 1);
    b.leave(then, &loaded);
    let otherwise = b.begin_else();
    b.leave(otherwise, &[zero]);
    let term = b.end()[0];
    let sum = b.binary(Add, carried[1], term);
    b.leave(body, &[sum]);
    let sum = b.end();

    b.set_location(Location::new("/home/user/helper.py", 3));
    let far = b.binary_with(Add, output, 1 << 31);
    b.store(Space::Global, far, &sum);
    Kernel { block: Some([128, 1, 1]), min_blocks: Some(2), ..kernel("row_sum", b) }
}

/// Works on words of 16-bit floats, as register tensors do.
fn pairs() -> Kernel {
    let mut b = Builder::new();
    let (address, scale) = (b.parameter(U64), b.parameter(F32));
    let words = b.load(Space::Global, address, U32, 2);
    let halves = [F16, BF16].map(|dtype| {
        let lanes = [0, 1].map(|lane| {
            let [x, y] = [0, 1].map(|word| b.extract(words[word], lane, dtype));
            let (product, two) = (b.binary(Mul, x, y), b.float(dtype, 2.0));
            let negated = b.unary(UnaryOp::Neg, product);
            b.binary(Max, negated, two)
        });
        b.pack(&lanes, U32)
    });
    let scaled = [0, 1].map(|lane| {
        let x = b.extract(words[0], lane, BF16);
        let x = b.convert(x, F32);
        b.binary(Mul, x, scale)
    });
    let narrow = scaled.map(|x| b.convert(x, BF16));
    let bytes = [0, 1, 1, 0].map(|lane| b.convert(scaled[lane], F8E4M3));
    let words = [halves[0], halves[1], b.pack(&narrow, U32), b.pack(&bytes, U32)];
    b.store(Space::Global, address, &words);
    kernel("pairs", b)
}

/// Has constants wherever a template can put them, shared and local memory, and printing.
fn templates() -> Kernel {
    let mut b = Builder::new();
    let (global, count) = (b.parameter(U64), b.parameter(I32));
    let shared = b.shared_base(128);
    let [target, source] = [shared, global].map(|base| b.binary_with(Add, base, 64));
    let [sixteen, zero, ones] = [16, 0, 0x3c00_3c00].map(|x| b.integer(U32, x));
    let none = b.integer(I32, 0);
    let some = b.compare(CompareOp::Lt, none, count);
    b.begin_if(some);
    let copy = "cp.async.cg.shared.global [$0], [$1], $2";
    ptx(&mut b, copy, Effect::SideEffect, &[target, source, sixteen], &[]);
    b.end();
    ptx(&mut b, "cp.async.wait_group $0", Effect::SideEffect, &[zero], &[]);
    ptx(&mut b, "ld.shared.b32 $0, [$1]", Effect::Reads, &[shared], &[U32]);
    let word = ptx(&mut b, "ld.shared.b32 $0, [$1+$2]", Effect::Reads, &[shared, sixteen], &[U32]);
    let word = ptx(&mut b, "add.f16x2 $0, $1, $2", Effect::Pure, &[word[0], ones], &[U32])[0];
    let mma = "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 \
               {$0, $1, $2, $3}, {$4, $5}, {$6}, {$7, $7, $7, $7}";
    let nothing = b.float(F32, 0.0);
    let sums = ptx(&mut b, mma, Effect::Reads, &[word, ones, zero, nothing], &[F32; 4]);
    let block = "{ @$1 bra $$skip; st.global.f32 [$0], $2; $$skip: }";
    let never = b.boolean(false);
    ptx(&mut b, block, Effect::WritesGlobal, &[global, never, sums[0]], &[]);

    b.slot(Slot { bytes: 1024, align: 4 });
    let slot = b.slot(Slot { bytes: 16, align: 16 });
    b.store(Space::Local, slot, &sums);
    let wide = b.convert(sums[1], F64);
    b.operation(Op::Print("\"é\" %d %f\n".into()), &[count, wide], &[]);
    b.operation(Op::Print("}".into()), &[], &[]);
    Kernel { shared_align: 128, ..kernel("templates", b) }
}

#[test]
fn snapshots() {
    insta::assert_snapshot!("row_sum", emit(&[row_sum()], Arch::Sm80).unwrap());
    insta::assert_snapshot!("pairs", emit(&[pairs()], Arch::Sm89).unwrap());
    insta::assert_snapshot!("templates", emit(&[templates()], Arch::Sm90a).unwrap());
}

#[test]
fn ptxas_accepts_the_snapshots() {
    let Some(assembler) = assembler() else { return };
    let again = Kernel { name: "add".into(), ..templates() };
    accept(&assembler, &[row_sum(), templates(), again], Arch::Sm80);
    accept(&assembler, &[pairs()], Arch::Sm89);
    accept(&assembler, &[pairs(), templates()], Arch::Sm90);
    assert!(accept(&assembler, &[], Arch::Sm80).kernels.is_empty());
}

fn with_instruction(instruction: Instruction) -> Kernel {
    let mut b = Builder::new();
    b.set_location(Location::new("/src/user.py", 7));
    b.operation(Op::ptx(instruction), &[], &[]);
    kernel("k", b)
}

#[test]
fn the_version_is_the_lowest_that_will_do() {
    let version = |instruction: Instruction, arch| {
        let text = emit(&[with_instruction(instruction)], arch).unwrap();
        text.lines().next().unwrap().to_owned()
    };
    let barrier = || Instruction::new("bar.sync 0", Effect::SideEffect);
    let versions: Vec<_> = Arch::ALL.iter().map(|&arch| version(barrier(), arch)).collect();
    assert_eq!(
        versions,
        ["7.0", "7.1", "7.8", "7.8", "8.0", "8.6", "8.7"].map(|x| format!(".version {x}"))
    );
    assert_eq!(version(barrier().since(Arch::Sm80, (7, 4)), Arch::Sm86), ".version 7.4");
}

#[test]
fn refusals_name_the_cause() {
    let refusal = |instruction, arch| emit(&[with_instruction(instruction)], arch).unwrap_err();
    let fence = Instruction::new("wgmma.fence.sync.aligned", Effect::SideEffect);
    insta::assert_snapshot!(refusal(fence.clone().since(Arch::Sm90a, (8, 0)), Arch::Sm90), @r"
    /src/user.py:7: wgmma.fence.sync.aligned needs sm_90a, and the target is sm_90
      help: compile for sm_90a
    ");
    assert!(refusal(fence.since(Arch::Sm80, (9, 0)), Arch::Sm80).message.contains("PTX 9.0"));
    for text in ["bar.sync $0", "bra $label", "bar.sync $99999999999999999999999", "trap $"] {
        let error = refusal(Instruction::new(text, Effect::SideEffect), Arch::Sm80);
        assert_eq!((error.code, error.location.unwrap().line), (Code::Value, 7));
    }
    let error = emit(&[pairs()], Arch::Sm86).unwrap_err();
    assert_eq!(
        error.message,
        "converting between f32 and f8e4m3fn needs sm_89, and the target is sm_86"
    );

    for name in ["", "_", "1st", "a b", "k() { trap; }", "é", "vprintf"] {
        let error = emit(&[kernel(name, Builder::new())], Arch::Sm80).unwrap_err();
        assert_eq!(error.message, format!("{name:?} cannot name a PTX kernel"));
    }
    assert_eq!(emit(&[pairs(), pairs()], Arch::Sm90).unwrap_err().code, Code::Value);

    let mut b = Builder::new();
    let values: Vec<_> = (0..33).map(|_| b.parameter(I32)).collect();
    b.operation(Op::Print("%d".repeat(33).into()), &values, &[]);
    assert_eq!(emit(&[kernel("k", b)], Arch::Sm80).unwrap_err().code, Code::Limit);
    let mut b = Builder::new();
    (0..513).for_each(|_| _ = b.parameter(U64));
    assert_eq!(emit(&[kernel("k", b)], Arch::Sm80).unwrap_err().code, Code::Limit);
}

#[test]
fn facts_choose_cheaper_division() {
    let opcodes = |dtype, facts: Facts| {
        let mut b = Builder::new();
        let row = Row::new(&mut b, 2);
        let [x, y] = [0, 1].map(|cell| {
            let loaded = row.load(&mut b, cell, dtype);
            b.assume(loaded, facts)
        });
        let quotient = b.binary(Div, x, y);
        row.store(&mut b, 0, quotient);
        let text = emit(&[kernel("k", b)], Arch::Sm80).unwrap();
        let words = text.split_whitespace();
        words.filter(|word| word.starts_with("div")).collect::<String>()
    };
    assert_eq!(opcodes(I32, Facts::of_type(I32)), "div.s32");
    assert_eq!(opcodes(I32, Facts::new(0, 1 << 30, 1)), "div.u32");
    assert_eq!(opcodes(I64, Facts::new(0, 1 << 40, 1)), "div.u64");
    assert_eq!(opcodes(I64, Facts::new(0, 1 << 31, 1)), "div.u32");
}
