//! Cooperative and dependent launches, events, shared memory and C structs.

use std::mem::offset_of;

use ferrocute::gpu::multiprocessors;
use ferrocute::prelude::*;
use ferrocute::{DeviceKind, load};

use crate::support::*;

/// In each step, every thread adds what a thread of the next block had.
#[kernel]
fn pass_around(rows: Tensor, steps: i64) {
    let (block, grid) = (block_idx(), grid_dim());
    let (blocks, mine) = (grid.x * grid.y, block.x + grid.x * block.y);
    let thread = warp_idx() * WARP_SIZE + lane_idx();
    let kept = Pointer::shared(DType::I32, 64, 4) + thread;
    kept.write(rows.at((mine, thread)));
    for _ in 0..steps {
        let next = rows.at(((mine + 1) % blocks, 63 - thread));
        sync_grid();
        kept.write(kept.read() + next);
        rows.set((mine, thread), kept.read());
        sync_grid();
    }
}

#[test]
fn a_grid_barrier_orders_all_blocks() {
    let has_clusters = options().arch >= Some(Arch::Sm90);
    for ((x, y), cluster) in [((1, 1), 1), ((3, 2), 1), ((4, 3), if has_clusters { 2 } else { 1 })]
    {
        let program = |rows: Tensor| {
            // The second launch finds the barrier as the first left it.
            for steps in [3, 2] {
                let kernel = pass_around(rows, steps).cooperative().cluster(cluster);
                kernel.launch((x, y), (16, 4), Stream::current());
            }
        };
        let blocks = (x * y) as usize;
        let start = Array::random(DType::I32, &[blocks, 64], 7);
        let mut expected = start.values();
        for _ in 0..5 {
            let next = |it: usize| expected[(it / 64 + 1) % blocks * 64 + 63 - it % 64];
            expected = (0..blocks * 64).map(|it| expected[it] + next(it)).collect();
        }
        let [rows] = run(program, [start]);
        assert_eq!(rows.values(), expected);
    }
}

#[test]
fn a_grid_that_cannot_be_resident_is_refused_with_the_limit() {
    // Two blocks of 1024 threads fill a multiprocessor of the simulator, and one or two a GPU's.
    let program = |out: Tensor| {
        let kernel = Kernel::new("crowd", || out.set(0, 1)).cooperative();
        kernel.launch(multiprocessors() * 2 + 1, 1024, Stream::current());
    };
    let arrays = [Array::full(DType::I32, &[1], 0.0)];
    let function = load(&compiled(program, &arrays));
    for device in [None].into_iter().chain(gpu().map(Some)) {
        let error = call(&function, &arrays, device).unwrap_err();
        assert_eq!(error.driver_status(), Some(("CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE", 720)));
        let limit = match device {
            None => "9 blocks, but the device holds at most 8 at once: 2 on each of 4 multi",
            Some(_) => "blocks, but the device holds at most",
        };
        assert!(error.to_string().contains(limit), "{error}");
    }
}

#[test]
fn a_grid_barrier_needs_a_cooperative_launch_and_every_block() {
    let error = compile(|| one_block(32, sync_grid), (), options()).unwrap_err();
    assert!(error.to_string().contains("needs a cooperative launch"), "{error}");

    #[kernel]
    fn all_but_one(out: Tensor) {
        if block_idx().x != 2 {
            sync_grid();
        }
        out.set(block_idx().x, 1);
    }
    let program = |out: Tensor| all_but_one(out).cooperative().launch(3, 64, Stream::current());
    let arrays = [Array::full(DType::I32, &[3], 0.0)];
    let error = call(&load(&compiled(program, &arrays)), &arrays, None).unwrap_err().to_string();
    assert!(error.contains("2 of the grid's 3 blocks have not ended"), "{error}");
    assert!(error.contains("launches.rs:"), "{error}");
}

#[test]
fn dependent_launches_see_what_earlier_ones_wrote() {
    if options().arch < Some(Arch::Sm90) {
        return skip("dependent launches, which need sm_90");
    }
    #[kernel]
    fn step(from: Tensor, to: Tensor) {
        launch_dependents();
        let index = block_idx().x * 128 + thread_idx().x;
        wait_for_dependencies();
        to.set(index, from.at(from.size() - 1 - index) + 1);
    }
    let program = |x: Tensor, y: Tensor| {
        for (from, to) in [(x, y), (y, x)].repeat(5) {
            step(from, to).dependent().launch(8, 128, Stream::current());
        }
    };
    let arrays = [Array::counting(DType::I32, &[1024]), Array::full(DType::I32, &[1024], 0.0)];
    let [x, _] = run(program, arrays);
    assert_eq!(x.values(), Vec::from_iter((10..1034).map(f64::from)));

    let early = || Kernel::new("early", || ()).dependent().launch(1, 1, Stream::current());
    let error = compile(early, (), Arch::Sm80).unwrap_err();
    assert!(error.to_string().contains("needs sm_90, and the target is sm_80"), "{error}");
}

#[test]
fn a_null_event_is_refused() {
    let program = |event: Event| {
        Kernel::new("idle", || ()).completion_event(event, 0).launch(1, 1, Stream::current());
    };
    let function = load(&compile(program, (EventSpec,), options()).unwrap());
    // SAFETY: nothing is read or written through it.
    let error = function.call([unsafe { load::Argument::pointer(std::ptr::null()) }]).unwrap_err();
    assert!(matches!(&error, load::Error::Value(it) if it.contains("event is null")), "{error}");
}

#[test]
fn a_kernel_gets_at_least_the_shared_memory_that_it_allocates() {
    let program = |out: Tensor| {
        let body = || {
            let last = Pointer::shared(DType::I32, 100, 4) + 99;
            last.write(7);
            out.set(0, last.read());
        };
        Kernel::new("short", body).shared_bytes(16).launch(1, 1, Stream::current());
    };
    let arrays = [Array::full(DType::I32, &[1], 0.0)];
    let compiled = compiled(program, &arrays);
    let is_told = |it: &String| it.contains("asks for 16 bytes") && it.contains("gets the 400");
    assert!(compiled.warnings().iter().any(is_told), "{:?}", compiled.warnings());
    assert_eq!(run_compiled(&compiled, arrays)[0].values(), [7.0]);
}

#[test]
fn simulated_kernels_reach_the_pointers_of_a_c_struct() {
    #[repr(C)]
    struct Fill {
        value: i16,
        data: *mut i16,
        count: i32,
    }
    let program = |fill: Pointer| {
        let address = fill.field(offset_of!(Fill, data), DType::U64).read();
        let data = Pointer::new(address, DType::I16, Memory::Global);
        let value = fill.field(offset_of!(Fill, value), DType::I16).read();
        let count = fill.field(offset_of!(Fill, count), DType::I32).read().to_int();
        let body = || (data + block_idx().x).write(value);
        Kernel::new("fill", body).launch(count, 1, Stream::current());
    };
    let spec = PointerSpec::new(DType::U8).aligned(8).on(DeviceKind::Host);
    let function = load(&compile(program, (spec,), options()).unwrap());
    let mut data = vec![0_i16; 4];
    let fill = Fill { value: -3, data: data.as_mut_ptr(), count: 3 };
    // SAFETY: the struct and its data outlive the call, which the simulator runs to its end.
    function.call([unsafe { load::Argument::pointer((&raw const fill).cast()) }]).unwrap();
    assert_eq!(data, [-3, -3, -3, 0]);
}
