//! What the last passes make of small kernels. That they keep a program's meaning is tested on
//! random programs in `ferrocute-ptx`.

use ferrocute_ir::BinaryOp::*;
use ferrocute_ir::{
    Builder, CompareOp, DType, Effect, Function, Instruction, Kernel, Op, Rematerialization, Role,
    Space, Unroll, Value,
};

fn kernel(threads: u32, build: impl FnOnce(&mut Builder, Value)) -> Kernel {
    let mut builder = Builder::new();
    let parameter = builder.parameter(DType::U32);
    build(&mut builder, parameter);
    let function = builder.finish().optimized().unwrap();
    Kernel { block: Some([threads, 1, 1]), ..Kernel::new("kernel", function) }
}

fn placed(kernel: &Kernel) -> Kernel {
    let placed = kernel.placed(Rematerialization::UnderPressure);
    placed.function.verify().unwrap();
    placed
}

fn operations(function: &Function) -> Vec<Op> {
    let mut all = Vec::new();
    function.walk(function.body(), &mut |_, operation| all.push(operation.op.clone()));
    all
}

fn branches(function: &Function) -> usize {
    operations(function).iter().filter(|op| matches!(op, Op::If(..))).count()
}

fn act(b: &mut Builder, text: &str) {
    b.operation(Op::ptx(Instruction::new(text, Effect::SideEffect)), &[], &[]);
}

#[test]
fn invariants_stay_outside_a_loop_unless_they_would_spill() {
    let with_threads = |threads| {
        kernel(threads, |b, stop| {
            let seed = b.load(Space::Shared, stop, DType::U32, 1)[0];
            let [start, step] = [0, 1].map(|bound| b.integer(DType::U32, bound));
            let (_, parameters) = b.begin_for([start, stop, step], &[], Unroll::Never);
            for mask in 1..=100 {
                let value = b.binary_with(Xor, seed, mask);
                b.store(Space::Shared, parameters[0], &[value]);
            }
            b.end();
        })
    };
    let [roomy, tight] = [128, 1024].map(with_threads);
    assert_eq!([roomy.register_limit(), tight.register_limit()], [255, 64]);
    assert!(tight.register_pressure() > 100);
    assert_eq!(placed(&roomy).register_pressure(), roomy.register_pressure());
    assert!(placed(&tight).register_pressure() <= 4);
}

#[test]
fn a_counter_that_each_iteration_resets_needs_no_branch() {
    let branches_with_period = |period| {
        let kernel = kernel(32, |b, stop| {
            let [zero, one, period] = [0, 1, period].map(|it| b.integer(DType::U32, it));
            let (body, parameters) = b.begin_for([zero, stop, one], &[zero], Unroll::Never);
            let count = b.binary(Add, parameters[1], one);
            let is_due = b.compare(CompareOp::Eq, count, period);
            let then = b.begin_if(is_due);
            b.store(Space::Shared, stop, &[parameters[0]]);
            b.leave(then, &[zero]);
            let otherwise = b.begin_else();
            b.leave(otherwise, &[count]);
            let next = b.end();
            b.leave(body, &next);
            b.end();
        });
        branches(&kernel.function)
    };
    assert_eq!([1, 2].map(branches_with_period), [0, 1]);
}

#[test]
fn branches_on_one_condition_merge_unless_an_effect_parts_them() {
    let kernel = kernel(32, |b, address| {
        let zero = b.integer(DType::U32, 0);
        let holds = b.compare(CompareOp::Ne, address, zero);
        for index in 1..=6 {
            let value = b.binary_with(Xor, address, index);
            b.begin_if(holds);
            b.store(Space::Shared, address, &[value]);
            b.end();
            if index == 4 {
                act(b, "bar.sync 0");
            }
        }
    });
    assert_eq!([&kernel, &placed(&kernel)].map(|it| branches(&it.function)), [6, 2]);
}

#[test]
fn the_longer_a_product_the_more_of_a_softmax_stays_above_its_wait() {
    let exponentials_above = |columns: usize| {
        let kernel = kernel(128, |b, address| {
            let unary = |b: &mut Builder, text: &str, effect, x| {
                b.operation(Op::ptx(Instruction::new(text, effect)), &[x], &[DType::F32])[0]
            };
            for _ in 0..8 {
                act(b, &format!("wgmma.mma_async.sync.aligned.m64n{columns}k16"));
            }
            act(b, "wgmma.commit_group.sync.aligned");
            act(b, "wgmma.wait_group.sync.aligned 1");
            let mut value = b.load(Space::Shared, address, DType::F32, 1)[0];
            value = unary(b, "shfl.sync.bfly.b32 $0, $1, 1, 31, -1", Effect::Reads, value);
            for _ in 0..64 {
                value = unary(b, "ex2.approx.f32 $0, $1", Effect::Pure, value);
            }
            act(b, "wgmma.wait_group.sync.aligned 0");
            b.store(Space::Shared, address, &[value]);
        });
        let all = operations(&placed(&kernel).function);
        let above = all.iter().take_while(|op| !op.is(Role::WgmmaWaitAll));
        above.filter(|op| op.is(Role::Exp2)).count()
    };
    assert_eq!([64, 128, 256].map(exponentials_above), [6, 35, 64]);
}
