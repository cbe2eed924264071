//! Launches: limits, streams, devices, threads and failures.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::without_provenance_mut;
use std::sync::Barrier;

use ferrocute::load::{Argument, Device, Environment, Function, Stream, Tensor, local_arch};
use ferrocute_aot::{Bundle, PointerSpec, StreamSpec, TensorSpec};
use ferrocute_ffi::DLDeviceType::kDLCPU;
use ferrocute_ffi::{SimulatorLookup, TVMFFIAny as Any};
use ferrocute_ir::{Arch, BinaryOp, DType, Op, Space};
use ferrocute_sim::{self as sim, ferrocute_sim_lookup};

use crate::support::*;

/// Adds one-element vectors on a simulated device.
fn add_on(
    f: &Function,
    device: i32,
    environment: &Environment,
) -> Result<(), ferrocute::load::Error> {
    let mut data = [[1.0], [2.0], [0.0]];
    let tensors = data.each_mut().map(|data| Raw::vector(data).on(kDLCPU, device));
    call_in(f, &tensors.each_ref().map(Raw::any), environment)?;
    assert_eq!(data[2], [3.0]);
    Ok(())
}

fn add(f: &Function) -> Result<(), ferrocute::load::Error> {
    add_on(f, 0, &Environment::default())
}

fn simulated_by(lookup: SimulatorLookup) -> Environment {
    let mut environment = Environment::default();
    environment.simulator = Some(lookup);
    environment
}

/// A function of the grid, block, shared bytes and stream of an empty kernel.
fn configurable() -> Program {
    let numbers =
        ["gx", "gy", "gz", "bx", "by", "bz", "shared"].map(|name| (name, DType::I64.into()));
    let arguments = numbers.into_iter().chain([("stream", StreamSpec::Explicit.into())]);
    let signature = ferrocute_aot::Signature::new(arguments).unwrap();
    program(signature, vec![kernel("idle", &[], |_, _| {})], |b, p| {
        let no_event = b.integer(DType::U64, 0);
        b.operation(Op::Launch(0, Default::default()), &[&p[..8], &[no_event; 2]].concat(), &[]);
    })
}

fn configuration(numbers: [i64; 7]) -> Vec<Any> {
    numbers.map(Any::int).into_iter().chain([Any::NONE]).collect()
}

#[test]
fn vector_add() {
    let f = elementwise(BinaryOp::Add).load();
    for length in [0, 1, 128, 1000] {
        let x: Vec<_> = (0..length).map(|i| i as f32).collect();
        let (y, mut out) = (vec![0.5_f32; length], vec![0.0_f32; length]);
        let tensors = [(&x).into(), (&y).into(), ferrocute::load::Memory::from(&mut out)];
        assert_eq!(
            f.call(tensors.map(|data| Tensor::new(data, &[length]).unwrap())).unwrap(),
            None
        );
        assert!(x.iter().zip(&out).all(|(x, out)| x + 0.5 == *out));
    }
}

#[test]
fn vector_add_on_a_gpu() {
    let Some(arch) = local_arch() else {
        assert!(Device::open(0).map_or(true, |device| device.arch().is_none()));
        return eprintln!("skipped: there is no GPU");
    };
    let program = elementwise(BinaryOp::Add);
    let f = load(&Bundle::new("f", &program.host(), &program.device(arch)).unwrap());
    let (device, data) = (Device::open(0).unwrap(), [1.0_f32, 2.0, 3.0]);
    let (x, mut out) = (device.upload(&data).unwrap(), device.upload(&[0.0_f32; 3]).unwrap());
    let x = Tensor::new(&x, &[3]).unwrap();
    f.call([x.view(), x.view(), Tensor::new(&mut out, &[3]).unwrap()]).unwrap();
    assert_eq!(out.download().unwrap(), [2.0, 4.0, 6.0]);
    // The same load serves the simulator.
    add(&f).unwrap();
}

#[test]
fn a_device_and_its_buffers_leave_the_current_context_alone() {
    use cudarc::driver::result::ctx::get_current;

    if local_arch().is_none() {
        return eprintln!("skipped: there is no GPU");
    }
    let check = || {
        let before = get_current().unwrap();
        let device = Device::open(0).unwrap();
        assert_eq!(get_current().unwrap(), before);
        for data in [&[][..], &[7_u16, 8, 9]] {
            let buffer = device.upload(data).unwrap();
            assert!(!buffer.as_ptr().is_null() && buffer.as_ptr().addr().is_multiple_of(256));
            assert_eq!(buffer.download().unwrap(), data);
        }
        drop(device);
        assert_eq!(get_current().unwrap(), before);
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            check();
            let _current = cudarc::driver::CudaContext::new(0).unwrap();
            check();
        });
    });
    assert!(Device::open(-1).unwrap_err().to_string().starts_with("opening device -1 failed"));
}

#[test]
fn limits_name_the_axis() {
    let f = configurable().load();
    for (numbers, expected) in [
        (
            [1 << 31, 1, 1, 1, 1, 1, 0],
            "grid x of kernel idle must be from 0 to 2147483647, but is 2147483648",
        ),
        ([1, -1, 1, 1, 1, 1, 0], "grid y of kernel idle must be from 0 to 65535, but is -1"),
        ([1, 1, 65536, 1, 1, 1, 0], "grid z of kernel idle must be from 0 to 65535, but is 65536"),
        ([1, 1, 1, 0, 1, 1, 0], "block x of kernel idle must be from 1 to 1024, but is 0"),
        ([1, 1, 1, 1, 1, 65, 0], "block z of kernel idle must be from 1 to 64, but is 65"),
        ([1, 1, 1, 64, 32, 1, 0], "a block of kernel idle has 2048 threads, but the limit is 1024"),
        (
            [1, 1, 1, 1, 1, 1, 166_913],
            "kernel idle needs 166913 bytes of shared memory, but the limit of sm_80 is 166912",
        ),
    ] {
        refused(&f, &configuration(numbers), &format!("ValueError: {expected}"));
    }
    let launches = sim::launch_count();
    call(&f, &configuration([4, 0, 1, 0, 1, 1, 0])).unwrap();
    assert_eq!(sim::launch_count(), launches);
    for shared in [0, 49_152, 49_153, 166_912, 60_000] {
        call(&f, &configuration([2, 3, 4, 8, 2, 64, shared])).unwrap();
        let launch = sim::last_launch().unwrap().launch;
        assert_eq!(launch, sim::Launch::new([2, 3, 4], [8, 2, 64]).with_shared(shared as u32));
    }
    call(&f, &configuration([1, 1, 65535, 1, 1, 1, 0])).unwrap();
}

#[test]
fn the_device_has_its_own_limits() {
    sim::set_compute_capability(Some((8, 6)));
    refused(
        &configurable().load(),
        &configuration([1, 1, 1, 1, 1, 1, 120_000]),
        "ValueError: kernel idle needs 120000 bytes of shared memory, but the device's limit is \
         101376",
    );
    let program = elementwise(BinaryOp::Add);
    for (arch, capability, runs) in [
        (Arch::Sm90a, (8, 0), false),
        (Arch::Sm90a, (10, 0), false),
        (Arch::Sm90a, (9, 0), true),
        (Arch::Sm89, (8, 6), false),
        (Arch::Sm89, (9, 0), true),
    ] {
        sim::set_compute_capability(Some(capability));
        let f = load(&Bundle::new("f", &program.host(), &program.device(arch)).unwrap());
        let (major, minor) = capability;
        let expected = format!(
            "RuntimeError: it was compiled for {arch}, which device 0, an sm_{major}{minor}, \
             cannot run"
        );
        if runs { add(&f).unwrap() } else { assert_eq!(failure(add(&f)), expected) }
    }
}

#[test]
fn streams_are_explicit_or_the_environments() {
    let stream = || sim::last_launch().unwrap().launch.stream;
    let explicit = configurable().load();
    for (value, expected) in
        [(Any::int(8), 8), (Any::pointer(without_provenance_mut(16)), 16), (Any::NONE, 0)]
    {
        let mut values = configuration([1, 1, 1, 1, 1, 1, 0]);
        values[7] = value;
        call(&explicit, &values).unwrap();
        assert_eq!(stream(), expected);
    }

    let (f, mut environment) = (elementwise(BinaryOp::Add).load(), Environment::default());
    // SAFETY: the simulator only records streams.
    environment.stream = unsafe { Stream::from_raw(without_provenance_mut(24)) };
    add_on(&f, 0, &environment).unwrap();
    assert_eq!(stream(), 24);
    extern "C" fn of_device(kind: i32, id: i32) -> *mut c_void {
        without_provenance_mut((100 * kind + id) as usize)
    }
    environment.get_stream = Some(of_device);
    add_on(&f, 2, &environment).unwrap();
    assert_eq!(stream(), 102);
}

#[test]
fn the_tensors_device_is_current_only_for_the_launch() {
    let (f, loads) = (elementwise(BinaryOp::Add).load(), sim::load_count());
    for (current, device) in [(None, 1), (Some(0), 1), (Some(1), 1), (Some(1), 0)] {
        sim::set_current_device(current).unwrap();
        add_on(&f, device, &Environment::default()).unwrap();
        assert_eq!(sim::last_launch().unwrap().device, Some(device as u32));
        assert_eq!(sim::current_device(), current);
    }
    assert_eq!(sim::load_count(), loads + 2);
    let missing = failure(add_on(&f, 9, &Environment::default()));
    assert!(missing.starts_with("RuntimeError: cuDeviceGet failed with CUDA_ERROR_INVALID_DEVICE"));

    let without_tensors = configurable().load();
    for (current, device) in [(None, 0), (Some(3), 3)] {
        sim::set_current_device(current).unwrap();
        call(&without_tensors, &configuration([1; 7])).unwrap();
        assert_eq!(sim::last_launch().unwrap().device, Some(device));
    }
}

#[test]
fn threads_that_race_load_once() {
    let bundle = elementwise(BinaryOp::Add).bundle("f");
    let functions: Vec<_> = (0..200).map(|_| load(&bundle)).collect();
    let barrier = Barrier::new(16);
    let loads: u64 = std::thread::scope(|scope| {
        let race = || {
            let outcomes = functions.iter().map(|f| (barrier.wait(), add(f)).1);
            assert!(outcomes.collect::<Vec<_>>().iter().all(Result::is_ok));
            sim::load_count()
        };
        let threads: Vec<_> = (0..16).map(|_| scope.spawn(race)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    assert_eq!(loads, 200);
}

#[test]
fn a_failed_load_is_tried_again() {
    let program = elementwise(BinaryOp::Add);
    let f = load(&Bundle::new("f", &program.host(), &program.device(Arch::Sm90)).unwrap());
    sim::set_compute_capability(Some((8, 0)));
    assert!(add(&f).is_err());
    sim::set_compute_capability(None);
    add(&f).unwrap();

    let mut device = program.device(Arch::Sm80);
    device.ptx = device.ptx.replace("map", "other");
    let f = load(&Bundle::new("f", &program.host(), &device).unwrap());
    for _ in 0..2 {
        let message = failure(add(&f));
        let start = "RuntimeError: loading kernel map failed with CUDA_ERROR_NOT_FOUND (500): ";
        assert!(message.starts_with(start), "{message}");
    }
}

#[test]
fn every_failure_of_the_driver_is_an_error_that_the_next_call_outlives() {
    for function in [
        "cuInit",
        "cuLibraryLoadData",
        "cuLibraryGetKernel",
        "cuKernelSetAttribute",
        "cuDevicePrimaryCtxRetain",
        "cuCtxPushCurrent_v2",
        "cuLaunchKernelEx",
    ] {
        let (f, values) = (configurable().load(), configuration([1, 1, 1, 1, 1, 1, 60_000]));
        sim::fail_next(function).unwrap();
        let message = failure(call(&f, &values));
        assert!(message.starts_with("RuntimeError: "), "{function}: {message}");
        assert!(message.contains("CUDA_ERROR_OUT_OF_MEMORY (2)"), "{function}: {message}");
        let launches = sim::launch_count();
        call(&f, &values).unwrap();
        assert_eq!((sim::launch_count(), sim::current_device()), (launches + 1, None));
    }
    assert!(sim::fail_next("cuMemAlloc").is_err());
}

#[test]
fn a_stray_access_is_an_error_and_the_context_is_put_back() {
    let stray = kernel("stray", &[DType::U64, DType::I64], |b, p| {
        let (address, value) = (element(b, p[0], p[1], DType::F32), b.float(DType::F32, 7.0));
        b.store(Space::Global, address, &[value]);
    });
    let poke = |memory| {
        let signature = signature([("out", memory), ("index", DType::I64.into())]);
        let program = program(signature, vec![stray.clone()], |b, p| {
            let one = b.integer(DType::I64, 1);
            launch(b, [one, one], p[2], &p[..2]);
        });
        program.load()
    };
    let (f, mut data) = (poke(TensorSpec::strided(DType::F32, [3], [-2]).into()), [0.0_f32; 8]);
    let mut at = |index: i64| {
        f.call([Tensor::strided(&mut data, 5, &[3], &[-2]).unwrap().into(), Argument::from(index)])
    };
    at(0).and(at(-4)).unwrap();
    for index in [1, -5] {
        let message = failure(at(index));
        let start = "RuntimeError: launching kernel stray failed with CUDA_ERROR_ILLEGAL_ADDRESS";
        assert!(message.starts_with(start) && message.contains("out"), "{message}");
        assert_eq!(sim::current_device(), None);
    }
    // SAFETY: the index is within the array.
    let pointer = unsafe { Argument::pointer(data.as_mut_ptr().cast()) };
    poke(PointerSpec::new(DType::F32).into()).call([pointer, 7.into()]).unwrap();
    assert_eq!(data, [0.0, 7.0, 0.0, 0.0, 0.0, 7.0, 0.0, 7.0]);
}

#[test]
fn kernel_arguments_of_every_width_arrive() {
    let types = [DType::I8, DType::F16, DType::U32, DType::F32, DType::F64, DType::I64];
    let store = kernel("store", &[&[DType::U64], &types[..]].concat(), |b, p| {
        for (offset, &value) in (0..).step_by(8).zip(&p[1..]) {
            let address = b.binary_with(BinaryOp::Add, p[0], offset);
            let value = b.convert(value, DType::F64);
            b.store(Space::Global, address, &[value]);
        }
    });
    let out = ("out", TensorSpec::row_major(DType::F64, [6]).into());
    let arguments = [out].into_iter().chain(types.map(|dtype| (dtype.name(), dtype.into())));
    let program =
        program(ferrocute_aot::Signature::new(arguments).unwrap(), vec![store], |b, p| {
            let one = b.integer(DType::I64, 1);
            launch(b, [one, one], p[7], &p[..7]);
        });
    let mut out = [0.0_f64; 6];
    let tensor = Argument::from(Tensor::new(&mut out, &[6]).unwrap());
    let scalars =
        [(-3).into(), 1.5.into(), u32::MAX.into(), 0.125.into(), 0.1.into(), (1_i64 << 40).into()];
    program.load().call([tensor].into_iter().chain(scalars)).unwrap();
    assert_eq!(out, [-3.0, 1.5, 4_294_967_295.0, 0.125, 0.1, 1_099_511_627_776.0]);
}

#[test]
fn cpu_tensors_need_the_switch_on_every_call() {
    thread_local!(static IS_ON: Cell<bool> = const { Cell::new(true) });
    extern "C" fn is_on() -> c_int {
        IS_ON.get().into()
    }
    unsafe extern "C" fn lookup(name: *const c_char) -> *mut c_void {
        // SAFETY: a bundle passes a C string.
        match unsafe { CStr::from_ptr(name) }.to_bytes() {
            b"ferrocuteSimEnabled" => is_on as _,
            // SAFETY: as above.
            _ => unsafe { ferrocute_sim_lookup(name) },
        }
    }
    let f = elementwise(BinaryOp::Add).load();
    add_on(&f, 0, &simulated_by(lookup)).unwrap();
    IS_ON.set(false);
    assert_eq!(
        failure(add_on(&f, 0, &simulated_by(lookup))),
        "ValueError: argument `x` must be on a CUDA device, but is on the CPU; to run on the \
         simulator, set FERROCUTE_SIMULATE=1 or use `with ferrocute.simulate():`"
    );
    assert!(failure(add(&f)).contains("has run on another simulator"));
}
