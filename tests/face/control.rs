//! Branches and loops mean what they mean in plain Rust: each test's body is compiled both ways.

use ferrocute::control::Parts;
use ferrocute::prelude::*;

use crate::support::*;

/// Defines a test in which `$body` maps `$x` to a number, traced and as plain `i64` code. In the
/// body, `int(..)` makes a number of whichever kind is in use.
macro_rules! same_as_rust {
    ($($name:ident: |$x:ident, $int:ident| $body:block)+) => {$(
        #[test]
        fn $name() {
            #[device]
            fn traced($x: Int, $int: impl Fn(i64) -> Int) -> Int $body
            fn plain($x: i64, $int: impl Fn(i64) -> i64) -> i64 $body
            check(|x| traced(x, Int::from), |x| plain(x, |value| value));
        }
    )+};
}

fn check(traced: impl Fn(Int) -> Int, plain: impl Fn(i64) -> i64) {
    let program = |xs: Tensor, out: Tensor| {
        one_block(64, || out.set(thread_idx().x, traced(xs.at(thread_idx().x).to_int())));
    };
    let xs = Array::from_fn(DType::I32, &[64], |index| index as f64 - 8.0);
    let expected: Vec<_> = (-8..56).map(|x| plain(x) as f64).collect();
    assert_eq!(run(program, [xs, Array::full(DType::I64, &[64], 0.0)])[1].values(), expected);

    let on_host = load(&compile(&traced, (DType::I32,), options()).unwrap());
    for x in [-3, 0, 7, 27] {
        assert_eq!(on_host.call([x]).unwrap().unwrap().as_signed(), plain(x));
        let folded = load(&compile(|| traced(x.into()), (), options()).unwrap());
        assert_eq!(folded.call([0; 0]).unwrap().unwrap().as_signed(), plain(x));
    }
}

same_as_rust! {
    branches_give_values_and_change_variables: |x, int| {
        let (mut low, mut high) = (int(1), int(2));
        let middle = if x < 0 {
            (low, high) = (high, low);
            x * x
        } else if x % 3 == 0 && x != 9 || x > 50 {
            low += x;
            int(1) << 40
        } else {
            int(7)
        };
        low * 1000 + high + middle
    }

    loops_carry_and_nest: |x, int| {
        let mut state = [int(0), int(1)];
        for i in 0..x {
            for j in i..=x {
                state[0] += j - i;
            }
            state = [state[1] % 1009, state[0] + i];
        }
        state[0] * 3 + state[1]
    }

    while_loops_test_before_each_iteration: |x, int| {
        let (mut value, mut steps) = (x, int(0));
        while value > 1 {
            value = if value % 2 == 0 { value / 2 } else { 3 * value + 1 };
            steps += 1;
        }
        steps
    }

    break_and_continue_leave_the_loop_that_they_name: |x, int| {
        let mut sum = int(0);
        'rows: for row in 0..10 {
            let mut column = int(0);
            while column < x {
                column += 1;
                if column == row {
                    continue;
                }
                if column > 2 * row + 1 {
                    sum += 100;
                    continue 'rows;
                }
                if sum > 20 * x {
                    let sum = sum + 1;
                    if sum % 2 == 0 {
                        break 'rows;
                    }
                    break;
                }
                sum += column;
            }
            sum += 1;
        }
        sum
    }

    plain_conditions_run_while_tracing: |x, int| {
        let (mut terms, mut count) = (Vec::new(), 0_usize);
        while count < 6 {
            count += 1;
            if count == 2 {
                continue;
            }
            if count > 4 && "ab".len() == 2 {
                break;
            }
            terms.push(format!("{count}"));
        }
        terms.iter().fold(int(0), |sum, term| sum * x + int(term.parse().unwrap()))
    }
}

#[test]
fn steps_can_be_negative_and_unknown() {
    #[host]
    fn sum(start: Int, stop: Int, step: Int) -> Int {
        let mut sum = Int::from(0);
        for index in (start..stop).step_by(step) {
            sum += index;
        }
        sum
    }
    let function = load(&compile(sum, [DType::I64; 3], options()).unwrap());
    let sum = |bounds: [i64; 3]| function.call(bounds).map(|sum| sum.unwrap().as_signed());
    assert_eq!(sum([10, 0, -1]).unwrap(), 55);
    assert_eq!(sum([0, 10, 4]).unwrap(), 12);
    assert_eq!(sum([0, 10, -4]).unwrap(), 0);
    assert_eq!(sum([1 << 32, (1 << 32) + 3, 1]).unwrap(), 3 * (1 << 32) + 3);
    assert!(sum([0, 10, 0]).unwrap_err().to_string().contains("step of a loop"));
}

#[test]
fn a_counter_near_the_end_of_its_type_does_not_wrap() {
    #[host]
    fn count(start: Int, stop: Int) -> Int {
        let mut count = Int::from(0);
        for _ in (start..stop).step_by(1000) {
            count += 1;
        }
        count
    }
    let function = load(&compile(count, [DType::I32; 2], options()).unwrap());
    assert_eq!(function.call([i32::MAX - 1500, i32::MAX]).unwrap().unwrap().as_signed(), 2);
}

#[test]
fn code_that_is_not_reached_reads_nothing() {
    #[kernel]
    fn guarded(values: Tensor, out: Tensor) {
        let thread = thread_idx().x;
        let value = if thread < 5 { values.at(thread) } else { Scalar::new(DType::I32, -1) };
        let is_large = thread < 5 && values.at(thread) > 2;
        out.set((thread, 0), is_large.select(value * 10, value));
        if thread >= 5 || values.at(thread) == 1 {
            return;
        }
        out.set((thread, 1), values.at(thread));
    }
    let program = |values, out| guarded(values, out).launch(1, 32, Stream::current());
    let arrays = [Array::counting(DType::I32, &[5]), Array::full(DType::I32, &[32, 2], 9.0)];
    let out = run(program, arrays)[1].values();
    assert_eq!(out[..12], [0.0, 0.0, 1.0, 9.0, 2.0, 2.0, 30.0, 3.0, 40.0, 4.0, -1.0, 9.0]);
}

#[test]
fn structs_pointers_and_tensors_are_carried() {
    struct Ring {
        stage: Int,
        laps: Scalar,
    }

    impl Ring {
        #[device]
        fn advance(&mut self) {
            self.stage += 1;
            if self.stage == 3 {
                self.stage = 0.into();
                self.laps += 1;
            }
        }
    }

    impl Carry for Ring {
        fn visit(&mut self, parts: &mut Parts<'_>) {
            self.stage.visit(parts);
            self.laps.visit(parts);
        }
    }

    #[kernel]
    fn walk(first: Tensor, second: Tensor) {
        let mut ring = Ring { stage: 0.into(), laps: Scalar::new(DType::I32, 0) };
        let (mut this, mut other) = (first, second);
        #[unroll(never)]
        for _ in 0..8 {
            this.tile(4, 0).fill(ring.laps * 10 + ring.stage);
            (this, other) = (other, this.domain_offset(4));
            ring.advance();
        }
    }
    let program = |first, second| walk(first, second).launch(1, 1, Stream::current());
    let [first, second] = run(program, [(); 2].map(|_| Array::full(DType::I32, &[16], -1.0)));
    assert_eq!(first.values(), [0.0, 2.0, 11.0, 20.0].map(|it| [it; 4]).concat());
    assert_eq!(second.values(), [1.0, 10.0, 12.0, 21.0].map(|it| [it; 4]).concat());
}

#[test]
fn the_host_launches_in_loops_and_branches_and_equal_kernels_merge() {
    #[kernel]
    fn add(out: Tensor, amount: Int, is_twice: Pred) {
        out.set(0, out.at(0) + is_twice.select(2 * amount, amount).to(DType::I32));
    }

    #[host]
    fn launches(out: Tensor) {
        for round in 0..out.size() {
            if round != 1 {
                for _ in unrolled(0..2) {
                    add(out, round, round > 2).launch(1, 1, Stream::current());
                }
            }
        }
    }
    let spec = TensorSpec::row_major(DType::I32, [SymInt::new()]);
    let compiled = compile(launches, (spec,), options()).unwrap();
    assert_eq!(compiled.ptx().matches(".entry").count(), 1);
    let [out] = run_compiled(&compiled, [Array::full(DType::I32, &[5], 0.0)]);
    assert_eq!(out.at(&[0]), 2.0 * (2.0 + 6.0 + 8.0));
}

#[test]
fn a_loop_unrolled_by_a_factor_runs_the_remaining_iterations_too() {
    #[kernel]
    fn squares(out: Tensor) {
        let mut sum = Scalar::new(DType::I32, 0);
        #[unroll(3)]
        for index in 0..thread_idx().x {
            sum += (index * index).to(DType::I32);
        }
        out.set(thread_idx().x, sum);
    }
    let program = |out| squares(out).launch(1, 8, Stream::current());
    let [out] = run(program, [Array::full(DType::I32, &[8], -1.0)]);
    assert_eq!(out.values(), [0.0, 0.0, 1.0, 5.0, 14.0, 30.0, 55.0, 91.0]);
}
