//! The host's control flow, slots and requirements, and what it refuses to compile.

use ferrocute::load::Function;
use ferrocute_aot::HostCode;
use ferrocute_ir::{
    BinaryOp, Builder, CompareOp, DType, Effect, Instruction, Location, Op, Slot, Space, Unroll,
    Value,
};

use crate::support::*;

fn of_integer(body: impl FnOnce(&mut Builder, Value) -> Value) -> Function {
    let signature = signature([("n", DType::I64.into())]).returning(DType::I64);
    let program = program(signature, Vec::new(), |b, p| {
        let result = body(b, p[0]);
        give(b, result);
    });
    program.load()
}

fn at(f: &Function, n: i64) -> i64 {
    f.call([n]).unwrap().unwrap().as_signed()
}

#[test]
fn a_loop_carries_values_that_swap() {
    let fibonacci = of_integer(|b, n| {
        let [zero, one] = [0, 1].map(|value| b.integer(DType::I64, value));
        let (body, p) = b.begin_for([zero, n, one], &[zero, one], Unroll::Never);
        let sum = b.binary(BinaryOp::Add, p[1], p[2]);
        b.leave(body, &[p[2], sum]);
        b.end()[0]
    });
    assert_eq!([-3, 0, 1, 10, 50].map(|n| at(&fibonacci, n)), [0, 0, 1, 55, 12_586_269_025]);
}

#[test]
fn loops_are_left_through_scopes_and_returns() {
    let collatz_steps = of_integer(|b, n| {
        let [zero, one, minus_one] = [0, 1, -1].map(|value| b.integer(DType::I64, value));
        let scope = b.begin_scope();
        let (body, p) = b.begin_loop(&[n, zero]);
        let (done, hopeless) =
            (b.compare(CompareOp::Eq, p[0], one), b.compare(CompareOp::Lt, p[0], one));
        b.begin_if(done);
        b.leave(scope, &[p[1]]);
        b.end();
        b.begin_if(hopeless);
        give(b, minus_one);
        b.end();
        let parity = b.binary_with(BinaryOp::And, p[0], 1);
        let even = b.compare(CompareOp::Eq, parity, zero);
        let then = b.begin_if(even);
        let half = b.binary_with(BinaryOp::Div, p[0], 2);
        b.leave(then, &[half]);
        let otherwise = b.begin_else();
        let triple = b.binary_with(BinaryOp::Mul, p[0], 3);
        let grown = b.binary_with(BinaryOp::Add, triple, 1);
        b.leave(otherwise, &[grown]);
        let next = [b.end()[0], b.binary_with(BinaryOp::Add, p[1], 1)];
        b.leave(body, &next);
        b.end();
        b.end()[0]
    });
    assert_eq!([1, 6, 27, 0].map(|n| at(&collatz_steps, n)), [0, 8, 111, -1]);
}

#[test]
fn a_large_slot_is_indexed_at_run_time() {
    let square = of_integer(|b, n| {
        let slot = b.slot(Slot { bytes: 160_000, align: 256 });
        let bounds = [0, 10_000, 1].map(|value| b.integer(DType::I64, value));
        let (_, p) = b.begin_for(bounds, &[], Unroll::Never);
        let (even, square) =
            (b.binary_with(BinaryOp::Mul, p[0], 2), b.binary(BinaryOp::Mul, p[0], p[0]));
        let address = element(b, slot, even, DType::I64);
        // The address is stored too, so that its alignment is not folded away.
        let start = b.convert(slot, DType::I64);
        b.store(Space::Local, address, &[start, square]);
        b.end();
        let even = b.binary_with(BinaryOp::Mul, n, 2);
        let address = element(b, slot, even, DType::I64);
        let pair = b.load(Space::Local, address, DType::I64, 2);
        let misalignment = b.binary_with(BinaryOp::And, pair[0], 255);
        b.binary(BinaryOp::Add, pair[1], misalignment)
    });
    assert_eq!([0, 12, 9999].map(|n| at(&square, n)), [0, 144, 99_980_001]);
}

#[test]
fn a_requirement_names_its_line_and_values() {
    let f = of_integer(|b, n| {
        b.set_location(Location::new("/home/100%s/tile%d.py", 12));
        let [zero, total] = [0, 1024].map(|value| b.integer(DType::I64, value));
        let positive = b.compare(CompareOp::Lt, zero, n);
        b.operation(Op::Require("cannot divide %lld by %lld".into()), &[positive, total, n], &[]);
        b.binary(BinaryOp::Div, total, n)
    });
    assert_eq!(at(&f, 8), 128);
    assert_eq!(failure(f.call([0])), "ValueError: tile%d.py:12: cannot divide 1024 by 0");
}

#[test]
fn what_the_host_cannot_run_is_refused_at_its_line() {
    let refusal = |body: fn(&mut Builder)| {
        let program = program(signature([]), Vec::new(), |b, _| {
            b.set_location(Location::new("user.py", 3));
            body(b);
        });
        HostCode::compile(&program.signature, &program.module).unwrap_err().to_string()
    };
    let barrier = refusal(|b| {
        b.operation(Op::ptx(Instruction::new("bar.sync 0", Effect::SideEffect)), &[], &[]);
    });
    assert_eq!(barrier, "user.py:3: `bar.sync` works only in a kernel, not on the host");
    let stack = refusal(|b| {
        let (slot, zero) = (b.slot(Slot { bytes: 1 << 20, align: 4 }), b.integer(DType::I32, 0));
        b.store(Space::Local, slot, &[zero]);
    });
    assert!(stack.contains("needs 1048576 bytes of stack, and the limit is 262144"), "{stack}");
    let format = refusal(|b| {
        let zero = b.integer(DType::I64, 0);
        b.operation(Op::Print("%s".into()), &[zero], &[]);
    });
    assert_eq!(format, "user.py:3: the format \"%s\" needs one fitting conversion for each value");
}
