//! The math functions against correctly rounded ones.
//!
//! The simulator rounds the GPU's approximate instructions correctly, so these bounds are the
//! algorithms' own.

use std::f64::consts::FRAC_PI_2;

use fastrand::Rng;
use ferrocute_ir::DType::{F32, F64};
use ferrocute_ir::math::MathFunction::{self, *};
use ferrocute_ir::math::{self, Mode};
use ferrocute_ir::{Arch, Builder, Constant, DType, Kernel};
use ferrocute_ptx::emit;

use crate::support::{Row, accept, assembler, kernel, same, simulate};

/// The documented bounds in units in the last place: of `f32` on the device, and of `f64`.
fn bounds(function: MathFunction) -> [u64; 2] {
    match function {
        Reciprocal | Copysign | Fmod => [0, 0],
        Rsqrt => [0, 1],
        Exp | Exp2 | Log | Log2 | Log10 | Log1p | Pow | Erf => [1, 1],
        Erfc => [5, 5],
        Tanh => [2, 1],
        Tan => [3, 3],
        _ => [2, 2],
    }
}

fn reference(function: MathFunction, x: f64, y: f64) -> f64 {
    // The C library has the last word on special values.
    let (c, rounded): (f64, fn(f64) -> f64) = match function {
        Exp => (x.exp(), pxfm::f_exp),
        Exp2 => (x.exp2(), pxfm::f_exp2),
        Expm1 => (x.exp_m1(), pxfm::f_expm1),
        Log => (x.ln(), pxfm::f_log),
        Log2 => (x.log2(), pxfm::f_log2),
        Log10 => (x.log10(), pxfm::f_log10),
        Log1p => (x.ln_1p(), pxfm::f_log1p),
        Sin => (x.sin(), pxfm::f_sin),
        Cos => (x.cos(), pxfm::f_cos),
        Tan => (x.tan(), pxfm::f_tan),
        Asin => (x.asin(), pxfm::f_asin),
        Acos => (x.acos(), pxfm::f_acos),
        Atan => (x.atan(), pxfm::f_atan),
        Sinh => (x.sinh(), pxfm::f_sinh),
        Cosh => (x.cosh(), pxfm::f_cosh),
        Tanh => (x.tanh(), pxfm::f_tanh),
        Rsqrt => (1.0 / x.sqrt(), pxfm::f_rsqrt),
        Erf => return pxfm::f_erf(x),
        Erfc => return pxfm::f_erfc(x),
        Pow => return x.powf(y),
        Atan2 => return x.atan2(y),
        Reciprocal => return 1.0 / x,
        Copysign => return x.copysign(y),
        Fmod => return x % y,
        _ => panic!("{function:?} has no reference"),
    };
    if c.is_normal() { rounded(x) } else { c }
}

fn specials(dtype: DType) -> Vec<Constant> {
    let common =
        [0.0, 0.5, 0.625, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 10.0, 1000.0, 1e-20, f64::INFINITY];
    // The ends of the type's range and of its exponentials, and its closest multiples of π/2.
    let single = [1e-45, 1.1754944e-38, 3.4028235e38, 88.72283, 89.41598, 103.97, 127.99999, 149.0];
    let double =
        [5e-324, f64::MIN_POSITIVE, f64::MAX, 709.7827, 710.4758, 745.1, 1023.9999, 1074.0];
    let own = match dtype {
        F32 => [&single[..], &[16777215.0, 252.89821, 16367173.0 * 2f64.powi(72)]].concat(),
        _ => [&double[..], &[2f64.powi(53) - 1.0, 6381956970095103.0 * 2f64.powi(797)]].concat(),
    };
    let numbers = common.into_iter().chain(own).flat_map(|x| [x, -x]).chain([f64::NAN]);
    numbers.map(|x| Constant::float(dtype, x)).collect()
}

fn sample(dtype: DType, random: &mut Rng) -> Constant {
    let unit = 2.0 * random.f64() - 1.0;
    let x = match random.u8(..8) {
        0 | 1 => return Constant::from_bits(dtype, random.u64(..)),
        2 => (unit * 2f64.powi(random.i32(1..44))).round() * FRAC_PI_2,
        3 => 1f64.copysign(unit) + (random.f64() - 0.5) * 2f64.powi(-random.i32(0..30)),
        4 => unit * 2f64.powi(random.i32(-30..45)),
        _ => unit * random.choice([1.0, 1.0, 2.0, 7.0, 110.0, 1100.0]).unwrap(),
    };
    Constant::float(dtype, x)
}

/// The special values, and `count` samples or as many as `FERROCUTE_TEST_SAMPLES` says.
fn inputs(function: MathFunction, dtype: DType, count: usize) -> Vec<[Constant; 2]> {
    let count = std::env::var("FERROCUTE_TEST_SAMPLES").map_or(count, |x| x.parse().unwrap());
    let (specials, mut random) = (specials(dtype), Rng::with_seed(function as u64));
    let seconds = &specials[..if function.arity() == 2 { specials.len() } else { 1 }];
    let pairs = specials.iter().flat_map(|&x| seconds.iter().map(move |&y| [x, y]));
    let samples = (0..count).map(|i| {
        let [x, y] = [(); 2].map(|()| sample(dtype, &mut random));
        if function != Pow || i % 4 == 0 {
            return [x, y];
        }
        // An exponent that keeps the power in range.
        let reach = if dtype == F32 { 150.0 } else { 1075.0 };
        let y = (2.0 * random.f64() - 1.0) * reach / x.as_f64().abs().log2();
        [x, Constant::float(dtype, if x.as_f64() < 0.0 { y.round() } else { y })]
    });
    pairs.chain(samples).collect()
}

fn function_kernel(function: MathFunction, dtype: DType, mode: Mode) -> Kernel {
    let mut b = Builder::new();
    let row = Row::new(&mut b, 2);
    let operands: Vec<_> =
        (0..function.arity()).map(|cell| row.load(&mut b, cell, dtype)).collect();
    let result = math::apply(&mut b, function, &operands, mode);
    row.store(&mut b, 0, result);
    kernel(&format!("{}_{dtype}_{mode:?}", function.name()), b)
}

fn run(function: MathFunction, mode: Mode, inputs: &[[Constant; 2]]) -> Vec<Constant> {
    let dtype = inputs[0][0].dtype();
    let rows: Vec<_> = inputs.iter().map(|input| input.map(Constant::bits).into()).collect();
    let rows = simulate(&function_kernel(function, dtype, mode), Arch::Sm80, &rows);
    rows.iter().map(|row| Constant::from_bits(dtype, row[0])).collect()
}

fn fold(function: MathFunction, input: &[Constant]) -> Constant {
    let mut b = Builder::new();
    let operands: Vec<_> = input[..function.arity()].iter().map(|&x| b.constant(x)).collect();
    let result = math::apply(&mut b, function, &operands, Mode::DeviceFast);
    b.function().constant(result).unwrap()
}

/// How many floats apart two are. A wrong sign, even of zero, is as far as can be.
fn distance(x: Constant, y: Constant) -> u64 {
    match [x, y].map(|x| x.as_f64().is_nan()) {
        [true, true] => 0,
        [false, false] if (x.as_signed() < 0) == (y.as_signed() < 0) => x.bits().abs_diff(y.bits()),
        _ => u64::MAX,
    }
}

#[test]
fn precise_forms_keep_their_bounds() {
    let mut faults = Vec::new();
    for &function in MathFunction::ALL {
        let [single, double] = bounds(function);
        for (dtype, mode, bound) in [
            (F32, Mode::Device, single),
            (F64, Mode::Device, double),
            (F32, Mode::Host, double.min(1)),
        ] {
            let inputs = inputs(function, dtype, 4000);
            let errors = inputs.iter().zip(run(function, mode, &inputs)).map(|(input, actual)| {
                let [x, y] = input.map(Constant::as_f64);
                let exact = reference(function, x, y);
                let error = distance(actual, Constant::float(dtype, exact));
                let is_special =
                    [x, y].iter().take(function.arity()).any(|x| *x == 0.0 || !x.is_finite());
                let must_be_exact = is_special && (exact.is_infinite() || exact.fract() == 0.0);
                (if must_be_exact && error > 0 { u64::MAX } else { error }, x, y, actual, exact)
            });
            let (error, x, y, actual, exact) = errors.max_by_key(|error| error.0).unwrap();
            println!("{function:?} {dtype} {mode:?}: {error}");
            if error > bound {
                let call = format!("{function:?}({x:e}, {y:e}) in {dtype} {mode:?}");
                faults.push(format!("{call} is {actual}, not {exact:e}: off by {error}"));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn constants_fold_to_what_the_host_computes() {
    for &function in MathFunction::ALL {
        for dtype in [F32, F64] {
            let mut inputs = inputs(function, dtype, 0);
            // A constant exponent of 2 is a product.
            inputs.retain(|input| input[1].as_f64() != 2.0);
            let inputs = Rng::with_seed(0).choose_multiple(inputs, 100);
            for (input, computed) in inputs.iter().zip(run(function, Mode::Host, &inputs)) {
                assert!(same(fold(function, input), computed), "{function:?} of {input:?}");
            }
            let host = emit(&[function_kernel(function, dtype, Mode::Host)], Arch::Sm80).unwrap();
            assert!(!host.contains("approx"), "{host}");
        }
    }
}

#[test]
fn exact_cases_are_exact() {
    let value = |function, x, y| fold(function, &[x, y].map(|x| Constant::float(F64, x))).as_f64();
    for n in 0..=22 {
        assert_eq!(value(Log10, 10f64.powi(n), 0.0), n.into());
        assert_eq!(value(Pow, 10.0, n.into()), 10f64.powi(n));
        assert_eq!(value(Pow, -3.0, n.into()), (-3f64).powi(n));
        assert_eq!(value(Pow, (n * n).into(), 0.5), n.into());
    }
    for n in (-1074..1024).step_by(7) {
        let power = f64::from(n).exp2();
        assert_eq!((value(Exp2, n.into(), 0.0), value(Log2, power, 0.0)), (power, n.into()));
    }
}

#[test]
fn fast_forms_are_close_and_short() {
    let mut random = Rng::with_seed(5);
    let mut number = || Constant::float(F32, 0.01 + 1.4 * random.f64());
    let inputs: Vec<_> = (0..256).map(|_| [number(), number()]).collect();
    for &function in MathFunction::ALL {
        for (input, actual) in inputs.iter().zip(run(function, Mode::DeviceFast, &inputs)) {
            let exact = reference(function, input[0].as_f64(), input[1].as_f64());
            assert!(
                distance(actual, Constant::float(F32, exact)) <= 8,
                "{function:?} of {input:?}"
            );
        }
    }
    let length = |function, mode| {
        let text = emit(&[function_kernel(function, F32, mode)], Arch::Sm80).unwrap();
        let lines = text.lines().skip_while(|line| !line.contains("ld.global")).skip(1);
        let lines = lines.take_while(|line| !line.contains("st.global"));
        lines.filter(|line| !line.contains("mov.")).count()
    };
    for function in [Exp, Exp2, Log, Log2, Log10, Sin, Cos, Tanh, Rsqrt, Reciprocal] {
        assert!(length(function, Mode::DeviceFast) <= 2, "{function:?}");
    }
    assert_eq!([Exp2, Exp].map(|function| length(function, Mode::Device)), [1, 8]);
}

#[test]
fn ptxas_accepts_every_form() {
    let Some(assembler) = assembler() else { return };
    let forms = [(F32, Mode::Device), (F32, Mode::DeviceFast), (F64, Mode::Device)];
    let all = |&function| forms.map(|(dtype, mode)| function_kernel(function, dtype, mode));
    accept(&assembler, &MathFunction::ALL.iter().flat_map(all).collect::<Vec<_>>(), Arch::Sm80);
}
