//! Every promise of a signature, and the message when it is broken.

use std::ptr::{null, null_mut};

use ferrocute::load::{Argument, Function};
use ferrocute_aot::{
    ArgumentSpec, DeviceKind, PointerSpec, Signature, StreamSpec, SymInt, TensorSpec,
};
use ferrocute_ffi::DLDeviceType::{kDLCPU, kDLCUDA, kDLROCM};
use ferrocute_ffi::{ArrayObject, BigIntObject, TVMFFIAny as Any, TVMFFITypeIndex as Index};
use ferrocute_ir::{BinaryOp, Constant, DType};

use crate::support::*;

/// An address that is aligned to everything and never read.
const SOMEWHERE: *const u8 = std::ptr::without_provenance(0x1000);

/// A function that returns its parameter with this index.
fn probe(signature: Signature, index: usize) -> Function {
    let dtype = signature.parameters()[index].dtype;
    program(signature.returning(dtype), Vec::new(), |b, p| give(b, p[index])).load()
}

fn fake(shape: &[i64], strides: &[i64]) -> Raw {
    Raw::new(SOMEWHERE, DType::F32, shape, strides)
}

fn extents() -> [SymInt; 2] {
    [SymInt::new().named("m"), SymInt::new().named("n")]
}

fn strided(shape: [SymInt; 2]) -> TensorSpec {
    TensorSpec::strided(DType::F32, shape, [SymInt::new_64(), SymInt::new_64()])
}

/// A function that copies a matrix of some layout into a row-major one.
fn reader(layout: fn([SymInt; 2]) -> TensorSpec) -> Function {
    let shape = extents();
    copy(layout(shape), TensorSpec::row_major(DType::F32, shape)).load()
}

fn read(f: &Function, x: &Raw, [m, n]: [i64; 2]) -> Vec<f32> {
    let mut out = vec![-1.0; (m * n) as usize];
    call(f, &[x.any(), Raw::new(out.as_mut_ptr(), DType::F32, &[m, n], &[n, 1]).any()]).unwrap();
    out
}

fn counting(length: usize) -> Vec<f32> {
    (0..length).map(|i| i as f32).collect()
}

#[test]
fn count_kind_dtype_and_rank() {
    let f = elementwise(BinaryOp::Add).load();
    let good = fake(&[4], &[1]);
    let with_y = |y: Any, expected| refused(&f, &[good.any(), y, good.any()], expected);
    refused(&f, &[good.any()], "TypeError: takes 3 arguments (x, y, out), but got 1");
    refused(&f, &[good.any(); 4], "TypeError: takes 3 arguments (x, y, out), but got 4");
    with_y(Any::int(1), "TypeError: argument `y` must be a tensor, but is an integer");
    with_y(Any::NONE, "TypeError: argument `y` must be a tensor, but is None");
    with_y(
        Any::new(200, 0),
        "TypeError: argument `y` must be a tensor, but has TVM-FFI type index 200",
    );
    with_y(Any::tensor(null()), "ValueError: argument `y` is a null tensor");
    for &dtype in DType::ALL.iter().filter(|&&dtype| dtype != DType::F32) {
        let message = format!("TypeError: argument `y` must have dtype f32, but has {dtype}");
        let y = Raw::new(SOMEWHERE, dtype, &[4], &[1]);
        refused(&f, &[good.any(), y.any(), good.any()], &message);
    }
    with_y(
        fake(&[4], &[1]).with(|y| y.dtype.lanes = 4).any(),
        "TypeError: argument `y` must have dtype f32, but has DLPack dtype (code 2, bits 32, \
         lanes 4)",
    );
    with_y(
        fake(&[2, 2], &[2, 1]).any(),
        "ValueError: argument `y` must have rank 1, but has rank 2",
    );
    with_y(
        fake(&[4], &[1]).with(|y| y.shape = null_mut()).any(),
        "ValueError: argument `y` has a null shape",
    );
    with_y(
        fake(&[4], &[1]).with(|y| y.data = null_mut()).any(),
        "ValueError: argument `y` has elements, but its data pointer is null",
    );
    with_y(
        fake(&[5], &[1]).any(),
        "ValueError: shape[0] of argument `y` must equal shape[0] of argument `x`, which is 4, but \
         is 5",
    );
    with_y(fake(&[4], &[2]).any(), "ValueError: strides[0] of argument `y` must be 1, but is 2");
}

#[test]
fn extents_keep_their_value_width_and_divisibility() {
    let rows = SymInt::new().named("rows").divisible_by(24);
    let f = probe(signature([("x", TensorSpec::row_major(DType::F32, (rows, 3)).into())]), 0);
    let with = |shape: [i64; 2], expected| refused(&f, &[fake(&shape, &[3, 1]).any()], expected);
    assert_eq!(call(&f, &[fake(&[48, 3], &[3, 1]).any()]).unwrap(), 48);
    with([48, 4], "ValueError: shape[1] of argument `x` must be 3, but is 4");
    with([32, 3], "ValueError: shape[0] of argument `x` must be a multiple of 24, but is 32");
    for rows in [-24, 2_684_354_568] {
        let message = format!(
            "ValueError: shape[0] of argument `x` must be from 0 to 2147483647, as `rows` is an \
             i32, but is {rows}"
        );
        refused(&f, &[fake(&[rows, 3], &[3, 1]).any()], &message);
    }

    let wide = TensorSpec::row_major(DType::F32, [SymInt::new_64(), SymInt::new_64()]);
    let f = probe(signature([("x", wide.into())]), 0);
    assert_eq!(call(&f, &[fake(&[2_684_354_560, 1], &[1, 1]).any()]).unwrap(), 2_684_354_560);
    let huge = fake(&[1 << 32, 1 << 32], &[1 << 32, 1]);
    refused(&f, &[huge.any()], "ValueError: argument `x` has 2^63 elements or more");
}

#[test]
fn divisibility_agrees_with_the_remainder() {
    let mut next = random(1);
    for divisor in [1, 2, 3, 8, 24, 1000, 12_345_678_901, 1 << 62, i64::MAX] {
        let n = SymInt::new_64().divisible_by(divisor as u64);
        let f = probe(signature([("n", n.into())]), 0);
        let multiples: Vec<_> = (0..50).map(|_| next() as i64 / divisor * divisor).collect();
        let near = multiples.iter().flat_map(|x| [-1, 0, divisor / 2].map(|d| x.wrapping_add(d)));
        for value in near.chain(-50..50).chain([i64::MIN, i64::MAX]) {
            let expected = (value % divisor == 0).then_some(value as u64);
            assert_eq!(call(&f, &[Any::int(value)]).ok(), expected, "{value} % {divisor}");
        }
    }
}

#[test]
fn the_stride_of_a_size_1_mode_is_not_checked() {
    let data = counting(1024);
    let rows = reader(|shape| TensorSpec::row_major(DType::F32, shape));
    for stride in [1024, 1, 0, 7, -3] {
        let x = Raw::new(data.as_ptr(), DType::F32, &[1, 1024], &[stride, 1]);
        assert_eq!(read(&rows, &x, [1, 1024]), data);
    }
    let columns = reader(|shape| TensorSpec::column_major(DType::F32, shape));
    for stride in [32, 1] {
        let x = Raw::new(data.as_ptr(), DType::F32, &[32, 1], &[1, stride]);
        assert_eq!(read(&columns, &x, [32, 1]), data[..32]);
    }
}

#[test]
fn the_stride_of_a_size_1_mode_gives_its_symbol_a_value_that_keeps_the_promises() {
    let pitch = SymInt::new().named("pitch").divisible_by(8);
    let padded = || TensorSpec::strided(DType::F32, (SymInt::new(), 4), (pitch, 1)).into();
    let f = probe(signature([("a", padded()), ("b", padded())]), 1);
    let pitch_of = |a: [i64; 2], b: [i64; 2]| {
        let [a, b] = [a, b].map(|[rows, pitch]| fake(&[rows, 4], &[pitch, 1]));
        call(&f, &[a.any(), b.any()])
    };
    for bad in [7, 0, -16, 2_147_496_960] {
        assert_eq!(pitch_of([1, bad], [0, bad]).unwrap(), 8);
    }
    assert_eq!(pitch_of([1, 32], [0, 5]).unwrap(), 32);
    assert_eq!(pitch_of([1, 32], [2, 16]).unwrap(), 16);
    assert_eq!(pitch_of([2, 16], [1, 32]).unwrap(), 16);
    assert_eq!(
        failure(pitch_of([2, 16], [2, 32])),
        "ValueError: strides[0] of argument `b` must equal strides[0] of argument `a`, which is \
         16, but is 32"
    );
    assert_eq!(
        failure(pitch_of([2, 2_147_496_960], [1, 8])),
        "ValueError: strides[0] of argument `a` must be from -2147483648 to 2147483647, as `pitch` \
         is an i32, but is 2147496960"
    );
}

#[test]
fn strides_can_be_padded_negative_zero_or_null() {
    let (data, f) = (counting(12), reader(strided));
    let view = |shape: [i64; 2], strides: [i64; 2], first: u64| {
        Raw::new(data.as_ptr(), DType::F32, &shape, &strides).with(|x| x.byte_offset = 4 * first)
    };
    assert_eq!(read(&f, &view([2, 2], [3, 1], 0), [2, 2]), [0.0, 1.0, 3.0, 4.0]);
    assert_eq!(read(&f, &view([3, 4], [4, -1], 3), [3, 4])[..5], [3.0, 2.0, 1.0, 0.0, 7.0]);
    assert_eq!(read(&f, &view([2, 2], [0, 1], 4), [2, 2]), [4.0, 5.0, 4.0, 5.0]);
    let unstrided = view([2, 3], [9, 9], 0).with(|x| x.strides = null_mut());
    assert_eq!(read(&f, &unstrided, [2, 3]), data[..6]);

    let compact = reader(|shape| TensorSpec::row_major(DType::F32, shape));
    assert_eq!(read(&compact, &unstrided, [2, 3]), data[..6]);
    let out = fake(&[2, 2], &[2, 1]);
    refused(
        &compact,
        &[view([2, 2], [3, 1], 0).any(), out.any()],
        "ValueError: strides[0] of argument `x` must be n, which is 2, but is 3",
    );
    refused(
        &compact,
        &[view([2, 2], [2, -1], 1).any(), out.any()],
        "ValueError: strides[1] of argument `x` must be 1, but is -1",
    );
}

#[test]
fn a_product_of_several_extents_is_checked() {
    let spec = TensorSpec::row_major(DType::F32, (2, extents()[0], 3, extents()[1]));
    let f = probe(signature([("x", spec.into())]), 1);
    assert_eq!(call(&f, &[fake(&[2, 5, 3, 7], &[105, 21, 7, 1]).any()]).unwrap(), 7);
    refused(
        &f,
        &[fake(&[2, 5, 3, 7], &[35, 21, 7, 1]).any()],
        "ValueError: strides[0] of argument `x` must be 3*n*m, which is 105, but is 35",
    );
}

#[test]
fn a_written_tensor_must_not_overlap_itself() {
    let shape = extents();
    let f = copy(strided(shape), strided(shape)).load();
    assert_eq!(f.manifest().written, ["out"]);
    refused(
        &f,
        &[fake(&[4, 8], &[8, 1]).any(), fake(&[4, 8], &[0, 1]).any()],
        "ValueError: argument `out` is written, so its elements must not overlap, but strides[0] \
         is 0 and shape[0] is 4",
    );
}

#[test]
fn empty_and_rank_0_tensors() {
    let f = reader(|shape| TensorSpec::row_major(DType::F32, shape).aligned(16));
    let launches = ferrocute_sim::launch_count();
    for data in [null(), SOMEWHERE.wrapping_add(1)] {
        let empty = Raw::new(data, DType::F32, &[0, 3], &[77, 0]);
        call(&f, &[empty.any(), empty.any()]).unwrap();
    }
    assert_eq!(ferrocute_sim::launch_count(), launches);

    let f = probe(signature([("x", TensorSpec::row_major(DType::F32, ()).into())]), 0);
    let scalar = fake(&[], &[]).with(|x| (x.shape, x.strides) = (null_mut(), null_mut()));
    assert_eq!(call(&f, &[scalar.any()]).unwrap(), 0x1000);
}

#[test]
fn alignment_applies_to_the_address_with_its_offset() {
    let f = probe(signature([("x", TensorSpec::row_major(DType::F32, [4]).aligned(16).into())]), 0);
    let at = |base, offset| {
        Raw::new(SOMEWHERE.wrapping_add(base), DType::F32, &[4], &[1])
            .with(|x| x.byte_offset = offset)
    };
    assert_eq!(call(&f, &[at(4, 12).any()]).unwrap(), 0x1010);
    let message = "ValueError: argument `x` must be aligned to 16 bytes, but its address is 0x1004";
    refused(&f, &[at(0, 4).any()], message);
}

#[test]
fn devices() {
    let vector = TensorSpec::row_major(DType::F32, [4]);
    let host = vector.clone().on(DeviceKind::Host);
    let f =
        probe(signature([("a", (&vector).into()), ("h", host.into()), ("b", vector.into())]), 0);
    let on = |devices: [(u32, i32); 3]| {
        let tensors = devices.map(|(kind, id)| fake(&[4], &[1]).on(kind, id));
        call(&f, &tensors.each_ref().map(Raw::any))
    };
    let (cpu, gpu) = ((kDLCPU, 0), (kDLCUDA, 0));
    assert_eq!(on([gpu, cpu, gpu]).unwrap(), 0x1000);
    for (devices, expected) in [
        (
            [gpu, cpu, (kDLCUDA, 1)],
            "argument `b` is on cuda:1, but argument `a` is on cuda:0; they must be on one device",
        ),
        (
            [gpu, cpu, cpu],
            "argument `b` is on cpu:0, but argument `a` is on cuda:0; they must be on one device",
        ),
        ([gpu, gpu, gpu], "argument `h` must be on the CPU, but is on cuda:0"),
        (
            [(kDLROCM, 0), cpu, gpu],
            "argument `a` must be on a CUDA device or the CPU, but has DLPack device type 10",
        ),
        ([(kDLCUDA, 64), cpu, (kDLCUDA, 64)], "the call is on device 64, but the limit is 63"),
        ([(kDLCUDA, -1), cpu, (kDLCUDA, -1)], "the call is on device -1, but the limit is 63"),
    ] {
        assert_eq!(failure(on(devices)), format!("ValueError: {expected}"));
    }
}

#[test]
fn integer_scalars_must_fit() {
    for &dtype in DType::ALL.iter().filter(|dtype| !dtype.is_float() && !dtype.converts_by_bits()) {
        let f = probe(signature([("k", dtype.into())]), 0);
        let pass = |value: i128| match i64::try_from(value) {
            Ok(value) => call(&f, &[Any::int(value)]),
            Err(_) => call(&f, &[Any::big_int(&BigIntObject::new(value))]),
        };
        let (min, max) = dtype.range();
        assert_eq!([min, max].map(|value| pass(value).unwrap()), [min as u64, max as u64]);
        for value in [min - 1, max + 1] {
            let came =
                i64::try_from(value).map_or("has more than 63 bits".into(), |x| format!("is {x}"));
            assert_eq!(
                failure(pass(value)),
                format!(
                    "ValueError: argument `k` must be from {min} to {max} to fit {dtype}, but \
                     {came}"
                )
            );
        }
        assert!(failure(call(&f, &[Any::float(1.0)])).ends_with("but is a float"));
        assert_eq!(f.call([true]).unwrap(), Some(Constant::integer(dtype, 1)));
    }
}

#[test]
fn float_scalars_round_once() {
    let mut next = random(2);
    for &dtype in DType::ALL.iter().filter(|dtype| dtype.is_float() && !dtype.converts_by_bits()) {
        let f = probe(signature([("x", dtype.into())]), 0);
        // Just above a tie of `f16`, which rounding through `f32` would lose.
        let edges =
            [0.125, 1.5, -0.0, 1.0 + 0.5_f64.powi(11) + 1e-12, 1e300, 5e-324, f64::INFINITY];
        let spread = (0..500).map(|_| (next() as i64) as f64 * 0.5_f64.powi(next() as i32 & 127));
        for value in spread.chain(edges) {
            assert_eq!(f.call([value]).unwrap(), Some(Constant::float(dtype, value)), "{value}");
        }
        assert_eq!(f.call([3]).unwrap(), Some(Constant::float(dtype, 3.0)));
        let message = "TypeError: argument `x` must be a float, but is None";
        assert_eq!(failure(f.call([Argument::NONE])), message);
    }
}

#[test]
fn tuples_constants_pointers_and_streams() {
    let n = SymInt::new().named("n");
    let inner = vec![TensorSpec::row_major(DType::F32, [n]).into(), ArgumentSpec::Constant(7)];
    let outer = vec![inner.into(), StreamSpec::Environment.into(), ArgumentSpec::None, n.into()];
    let pointer = PointerSpec::new(DType::F32).aligned(16);
    let arguments =
        [("t", outer.into()), ("p", pointer.into()), ("s", StreamSpec::Explicit.into())];
    let f = probe(signature(arguments), 2);
    let x = fake(&[4], &[1]);
    let pass = |inner: &[Any], rest: [Any; 4]| {
        let inner = ArrayObject::new(inner);
        let outer = [Any::array(&inner), rest[0], rest[1]];
        call(&f, &[Any::array(&ArrayObject::new(&outer)), rest[2], rest[3]])
    };
    let (inner, rest) = ([x.any(), Any::int(7)], [Any::NONE, Any::int(4), Any::int(32), Any::NONE]);
    assert_eq!(pass(&inner, rest).unwrap(), 32);
    assert_eq!(
        failure(pass(&inner[..1], rest)),
        "TypeError: argument `t[0]` must have length 2, but has length 1"
    );
    assert_eq!(
        failure(pass(&[x.any(), Any::int(8)], rest)),
        "ValueError: argument `t[0][1]` must be 7, but is 8"
    );
    let string = Any::new(Index::kTVMFFISmallStr, 0);
    for (position, value, expected) in [
        (0, Any::bool(true), "TypeError: argument `t[2]` must be None, but is a boolean"),
        (
            1,
            Any::int(5),
            "ValueError: argument `t[3]` must equal shape[0] of argument `t[0][0]`, which is 4, \
             but is 5",
        ),
        (
            2,
            Any::int(8),
            "ValueError: argument `p` must be aligned to 16 bytes, but its address is 0x8",
        ),
        (
            3,
            string,
            "TypeError: argument `s` must be a stream (a pointer, an integer or None), but is a \
             string",
        ),
    ] {
        let mut rest = rest;
        rest[position] = value;
        assert_eq!(failure(pass(&inner, rest)), expected);
    }
}

#[test]
fn names_stay_text() {
    let f = probe(signature([("%s%n é", DType::I8.into())]), 0);
    refused(&f, &[], "TypeError: takes 1 argument (%s%n é), but got 0");
    refused(&f, &[Any::NONE], "TypeError: argument `%s%n é` must be an integer, but is None");
}

#[test]
fn the_largest_signature_works() {
    let vector = TensorSpec::row_major(DType::F32, [SymInt::new()]);
    let arguments = (0..Signature::MAX_VALUES).map(|i| (format!("x{i}"), (&vector).into()));
    let f = probe(Signature::new(arguments).unwrap(), 0);
    assert_eq!(call(&f, &[fake(&[9], &[1]).any(); Signature::MAX_VALUES]).unwrap(), 9);
    refused(&f, &[], "TypeError: takes 1024 arguments, but got 0");
}
