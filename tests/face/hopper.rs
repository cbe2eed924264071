//! TMA, clusters and `wgmma`, and the GEMM that is made of them.

use ferrocute::atom::sm90::smem_layout;
use ferrocute::cluster::{
    cluster_arrive, cluster_idx, cluster_rank, cluster_wait, map_shared_rank,
};
use ferrocute::gpu::{
    CachePolicy, EvictionPriority, elect_one, fence_async_shared, wgmma_commit, wgmma_fence,
    wgmma_wait,
};
use ferrocute::kernels::{HopperGemm, elementwise, epilogue, matmul_with};
use ferrocute::mbarrier::Mbarrier;
use ferrocute::pipeline::*;
use ferrocute::prelude::*;
use ferrocute::scheduler::*;
use ferrocute::tma::*;

use crate::gemm::{Storage, check, check_sizes, host};
use crate::support::*;

/// Ends a test on a GPU that is not Hopper.
macro_rules! needs_hopper {
    () => {
        if options().arch != Some(Arch::Sm90a) {
            return skip("Hopper's instructions, which this GPU lacks");
        }
    };
}

const ROW_MAJOR: Storage = Storage { is_row_major: true, unit: 8 };

/// Copies a matrix tile by tile through shared memory, adding 1 to each element on the way.
#[host]
fn through_shared(from: Tensor, to: Tensor, tile: [i64; 2], major: usize, op: Option<Arithmetic>) {
    let smem = smem_layout(from.dtype(), tile, major, 1).slice((.., .., 0)).or_fail();
    let [load, store] = [from, to].map(|tensor| Tma::new(tensor, &smem, tile, 1));
    let body = || {
        let (shared, arrived) =
            (Tensor::shared_aligned(&smem, from.dtype(), 1024), Mbarrier::reserve(1));
        let mine = |tma: Tma| tma.coordinates().tile(tile, (block_idx().x, block_idx().y));
        if elect_one() {
            arrived.init(1);
            Mbarrier::fence_init();
            arrived.arrive_expect_tx(load.tile_bytes());
            load.load(mine(load), shared, arrived);
        }
        sync_threads();
        arrived.wait(Scalar::new(DType::I32, 0));
        for index in (thread_idx().x..shared.size()).step_by(32) {
            shared.set(index, shared.at(index) + 1);
        }
        fence_async_shared();
        sync_threads();
        if elect_one() {
            match op {
                Some(op) => store.reduce(op, shared, mine(store)),
                None => store.store(shared, mine(store)),
            }
            tma_store_commit();
            tma_store_wait(0);
        }
    };
    let grid = [0, 1].map(|mode| to.extent(mode).ceil_div(tile[mode]));
    Kernel::new("through_shared", body).launch(grid, 32, Stream::current());
}

#[test]
fn tma_fills_with_zeros_and_clips_under_every_swizzle() {
    needs_hopper!();
    let cases = [
        (DType::I32, [8, 4], 1, None),
        (DType::F16, [16, 16], 1, None),
        (DType::U8, [64, 16], 0, None),
        (DType::F32, [64, 24], 0, Some(Arithmetic::Add)),
        (DType::I64, [512, 16], 1, Some(Arithmetic::Max)),
    ];
    for (dtype, tile, major, op) in cases {
        let strides = if major == 1 { [48, 1] } else { [1, 48] };
        let from = Array::random(dtype, &[48 * 48], 1).view(0, &[37, 21], &strides);
        let before = Array::random(dtype, &[48 * 48], 2).view(0, &[48, 32], &strides);
        let program = |from, to| through_shared(from, to, tile, major, op);
        let [from, to] = run(program, [from, before.clone()]);
        let mut expected = before.values();
        for at @ [m, n] in (0..48 * 32).map(|index| [index / 32, index % 32]) {
            let value = 1.0 + if m < 37 && n < 21 { from.at(&at) } else { 0.0 };
            expected[to.position(&at)] = match op {
                None => value,
                Some(Arithmetic::Add) => value + before.at(&at),
                Some(_) => value.max(before.at(&at)),
            };
        }
        assert_close(&to.values(), &expected, rounding(dtype) * f64::from(dtype.is_float()));
    }
}

#[test]
fn a_tensor_that_tma_cannot_describe_is_named_with_the_rule() {
    needs_hopper!();
    #[host]
    fn copy(source: Tensor, target: Tensor) {
        through_shared(source, target, [8, 64], 1, None);
    }
    let spec = |_| TensorSpec::strided(DType::F16, (SymInt::new(), 64), (SymInt::new_64(), 1));
    let function = load(&compile(copy, [(); 2].map(spec), options()).unwrap());
    let try_with = |offset, rows, stride| {
        let source = Array::full(DType::F16, &[512], 0.0).view(offset, &[rows, 64], &[stride, 1]);
        let outcome = call(&function, &[source, Array::full(DType::F16, &[rows, 64], 0.0)], None);
        outcome.map(|_| ()).map_err(|error| error.to_string())
    };
    assert!(try_with(1, 2, 64).unwrap_err().contains("argument `source` aligned to 16 bytes"));
    assert!(try_with(0, 2, 65).unwrap_err().contains("stride of argument `source`"));
    assert!(try_with(64, 2, -64).unwrap_err().contains("one is -128 bytes"));
    let short = Array::full(DType::F16, &[128], 0.0).view(0, &[2, 60], &[64, 1]);
    let arrays = [short.clone(), short];
    let error = call(&load(&compiled(copy, &arrays)), &arrays, None).unwrap_err().to_string();
    assert!(error.ends_with("each row of argument `target` has 120 bytes"), "{error}");
    assert_eq!([try_with(0, 1, 7), try_with(0, 0, 7)], [Ok(()), Ok(())]);
}

#[test]
fn one_descriptor_serves_a_group_of_matrices() {
    needs_hopper!();
    const TILE: [i64; 2] = [8, 16];
    /// Gives the last row of each tile. Matrix `g` starts at row `g` of `all`.
    #[host]
    fn last_rows(all: Tensor, sizes: Tensor, maps: Tensor, out: Tensor) {
        let layout = swizzled([0, 2, 3], row_major(TILE));
        let first = Tma::new(all, &layout, TILE, 1);
        let body = || {
            let (shared, arrived) =
                (Tensor::shared_aligned(&layout, DType::I32, 128), Mbarrier::reserve(1));
            let descriptor = TmaDescriptor::at(maps.pointer().align_up(TmaDescriptor::BYTES));
            let tma = first.with_descriptor(descriptor);
            let schedule = GroupTileScheduler::new(sizes, sizes.extent(0), [TILE[0], TILE[1], 1]);
            let mut cursor = GroupSearchState::start();
            if elect_one() {
                arrived.init(1);
                Mbarrier::fence_init();
            }
            for number in 0..out.extent(0) {
                let GroupTile { cursor: found, sizes: [m, n, _], place, .. } =
                    schedule.find(cursor, number);
                cursor = found;
                let start = all.pointer() + cursor.group.to_int() * 32;
                let matrix = Tensor::new(start, ferrocute::layout((m, n), (32, 1)));
                descriptor.update(tma, matrix, false);
                if elect_one() {
                    arrived.arrive_expect_tx(tma.tile_bytes());
                    tma.load(tma.coordinates().tile(TILE, place), shared, arrived);
                }
                arrived.wait((number % 2).to(DType::I32));
                out.set((number, lane_idx()), shared.at((7, lane_idx() % 16)));
                sync_warp();
            }
            // The simulator's descriptors are not the GPU's.
            maps.set(lane_idx(), 0);
        };
        Kernel::new("last_rows", body).launch(1, 32, Stream::current());
    }
    let sizes =
        Array::of(DType::I32, &[8., 20., 1., 0., 4., 1., 16., 4., 1.]).view(0, &[3, 3], &[3, 1]);
    let (all, maps) = (Array::counting(DType::I32, &[20, 32]), Array::full(DType::U64, &[32], 0.0));
    let [.., out] = run(last_rows, [all, sizes, maps, Array::full(DType::I32, &[4, 32], -1.0)]);
    let tiles = [(7, 0..16), (7, 16..20), (9, 0..4), (17, 0..4)];
    let expected = tiles.into_iter().flat_map(|(row, columns)| {
        (0..32).map(move |lane| match columns.start + lane % 16 {
            column if column < columns.end => f64::from(row * 32 + column),
            _ => 0.0,
        })
    });
    assert_eq!(out.values(), expected.collect::<Vec<_>>());
}

#[test]
fn threads_pass_values_through_a_pipeline_in_the_order_of_a_scheduler() {
    needs_hopper!();
    #[kernel]
    fn pass(out: Tensor) {
        let [full, empty] = [(); 2]
            .map(|_| MbarrierArray { first: Mbarrier::reserve(2), op: PipelineOp::AsyncThread });
        init_barriers(&[(full.first, 32.into()), (empty.first, 32.into())], 2, || ());
        init_arrive(1, false);
        init_wait(1);
        let release = Release::EveryThread(None);
        let pipeline = Pipeline { full, empty, stages: 2, producer_rank: None, release };
        let scheduler = PersistentTileScheduler::new([3, 3, 1].map(Int::from), [1; 3], 2, true);
        let (stages, lane) = (Tensor::shared(row_major((2, 32)), DType::I32), lane_idx());
        let mut state = pipeline.first_state();
        for index in 0..scheduler.layout().size() {
            if warp_idx() == 0 {
                let [m, n, _] = scheduler.cluster_tile(index);
                pipeline.producer_acquire(state.as_producer(), None);
                stages.set((state.index(), lane), m * 10 + n);
                pipeline.producer_commit(state.as_producer());
            } else {
                pipeline.consumer_wait(state, Some(pipeline.consumer_try_wait(state)));
                out.set((index, lane), stages.at((state.index(), 31 - lane)));
                pipeline.consumer_release(state);
            }
            state.advance();
        }
    }
    let program = |out| pass(out).launch(1, 64, Stream::current());
    let [out] = run(program, [Array::full(DType::I32, &[12, 32], -1.0)]);
    let tiles = [0, 1, 10, 11, 20, 21, 2, 3, 12, 13, 22, 23];
    assert_eq!(out.values(), tiles.map(|tile| [f64::from(tile); 32]).concat());
}

#[test]
fn hoppers_features_are_errors_on_older_targets() {
    let in_kernel =
        |arch, body: fn()| compile(|| one_block(128, body), (), arch).unwrap_err().message;
    assert!(in_kernel(Arch::Sm89, || _ = elect_one()).contains("needs sm_90"));
    assert!(in_kernel(Arch::Sm90, wgmma_fence).contains("needs sm_90a"));
    let clustered = || Kernel::new("empty", || {}).cluster(2).launch(2, 32, Stream::current());
    assert!(compile(clustered, (), Arch::Sm80).unwrap_err().message.contains("no clusters"));
    let uneven = || Kernel::new("empty", || {}).cluster(2).launch(3, 32, Stream::current());
    assert!(compile(uneven, (), Arch::Sm90).unwrap_err().message.contains("no multiple"));
}

#[test]
fn blocks_of_a_cluster_read_each_others_memory() {
    needs_hopper!();
    #[kernel]
    fn rotate(out: Tensor) {
        let own = Tensor::shared(row_major(1), DType::I32);
        own.set(0, block_idx().x * 10 + block_idx().y);
        cluster_arrive(false);
        cluster_wait();
        let next =
            Tensor::new(map_shared_rank(own.pointer(), (cluster_rank() + 1) % 4), row_major(1));
        out.set((block_idx().x, block_idx().y), next.at(0) + 100 * cluster_idx().x);
        cluster_arrive(false);
        cluster_wait();
    }
    let program = |out| rotate(out).cluster((2, 2)).launch((4, 2), 32, Stream::current());
    let [out] = run(program, [Array::full(DType::I32, &[4, 2], -1.0)]);
    assert_eq!(out.values(), [10.0, 11.0, 1.0, 0.0, 130.0, 131.0, 121.0, 120.0]);
}

#[test]
fn wgmma_reads_every_type_from_every_layout() {
    needs_hopper!();
    use DType::*;
    use Memory::{Register, Shared};
    // The types, N, K, where A is, and the contiguous modes of A and B.
    let cases = [
        ([F16, F16, F32], 8, 16, Shared, [1, 0]),
        ([F16, F16, F16], 24, 32, Register, [1, 0]),
        ([BF16, BF16, F32], 48, 64, Shared, [0, 0]),
        ([BF16, BF16, F32], 96, 128, Shared, [1, 0]),
        ([F16, F16, F32], 256, 48, Shared, [0, 0]),
        ([F32, F32, F32], 16, 32, Register, [1, 1]),
        ([F8E4M3, F8E5M2, F32], 32, 64, Register, [1, 1]),
        ([I8, U8, I32], 48, 128, Shared, [1, 1]),
    ];
    for (types, n, k, memory, majors) in cases {
        let program = |a: Tensor, b: Tensor, c: Tensor| {
            let mma = TiledMma::new(MmaAtom::warpgroup(n, types, memory), row_major((1, 1, 1)), ..);
            one_block(128, || {
                let [x, y] =
                    [(a, 128, majors[0]), (b, n, majors[1])].map(|(matrix, rows, major)| {
                        let smem = smem_layout(matrix.dtype(), [rows, k], major, 1);
                        let shared =
                            Tensor::shared_aligned(smem, matrix.dtype(), 1024).slice((.., .., 0));
                        let mine =
                            |tensor: Tensor| tensor.partition(&row_major((8, 16)), thread_idx().x);
                        mine(shared).copy_from(mine(matrix));
                        shared
                    });
                fence_async_shared();
                sync_threads();
                let mine = |operand, matrix| mma.partition(operand, matrix, thread_idx().x);
                let (mut x, sums) = (mine(Operand::A, x), mma.fragment(Operand::C, c.shape()));
                if memory == Register {
                    let shared = std::mem::replace(&mut x, mma.fragment(Operand::A, a.shape()));
                    x.copy_from(shared);
                }
                sums.copy_from(mine(Operand::C, c));
                wgmma_fence();
                mma.atom().gemm_accumulate(
                    (n % 16 == 0).into(),
                    sums,
                    x,
                    mine(Operand::B, y),
                    sums,
                );
                wgmma_commit();
                wgmma_wait(0);
                mine(Operand::C, c).copy_from(sums);
            });
        };
        let (n, k) = (n as usize, k as usize);
        let [a, b, c] = [([128, k], 0), ([n, k], 1), ([128, n], 2)].map(|(shape, operand)| {
            let mut random = fastrand::Rng::with_seed(operand as u64);
            Array::from_fn(types[operand], &shape, |_| random.i8(-3..=3).into())
        });
        let [a, b, d] = run(program, [a, b, c.clone()]);
        for at @ [row, column] in (0..128 * n).map(|index| [index / n, index % n]) {
            let sum: f64 = (0..k).map(|k| a.at(&[row, k]) * b.at(&[column, k])).sum();
            let added = if n % 16 == 0 { c.at(&at) } else { 0.0 };
            assert_eq!(d.at(&at), sum + added, "{types:?} {n} {k} at {at:?}");
        }
    }
}

#[test]
fn the_gemm_is_right_for_every_order_tile_and_cluster() {
    needs_hopper!();
    let configurations = [
        ([128, 256], [1, 1], 1),
        ([128, 128], [2, 1], 1),
        ([256, 128], [1, 2], 1),
        ([64, 128], [1, 1], 4),
        ([64, 64], [2, 2], 1),
        ([128, 96], [1, 1], 2),
        ([64, 32], [1, 4], 1),
        ([64, 128], [4, 1], 1),
    ];
    for (majors, (tile, cluster, splits)) in configurations.into_iter().enumerate() {
        let storages = [1, 2, 4].map(|bit| Storage { is_row_major: majors & bit == 0, unit: 8 });
        let factors = [DType::F16, DType::BF16][majors % 2];
        let types = [factors, factors, if majors % 3 == 2 { DType::F32 } else { factors }];
        let program = |a: Tensor, b: Tensor, c: Tensor| {
            let [a, b, c] = [a.select(&[1, 2, 0]), b.select(&[2, 1, 0]), c.select(&[1, 2, 0])];
            HopperGemm::new(types, tile, cluster).with_splits(splits).launch(
                a,
                b,
                c,
                Stream::current(),
            );
        };
        let specs = [0, 1, 2].map(|it| storages[it].spec(types[it]));
        let compiled = compile(program, specs, options()).unwrap();
        assert_eq!(compiled.warnings(), [""; 0]);
        check_sizes(
            &compiled,
            storages,
            types,
            &[[2, 264, 280, 136], [1, 8, 8, 1096], [1, 136, 8, 0], [1, 0, 8, 8]],
        );
    }
}

#[test]
fn matmul_chooses_by_the_sizes_and_takes_eight_bit_operands() {
    needs_hopper!();
    let (storages, types) = ([ROW_MAJOR; 3], [DType::F16; 3]);
    let compiled = compile(host, storages.map(|it| it.spec(DType::F16)), options()).unwrap();
    let mut launches = Vec::new();
    for sizes in [[1, 512, 512, 64], [1, 127, 128, 64], [1, 5, 8, 16384]] {
        check_sizes(&compiled, storages, types, &[sizes]);
        let launch = ferrocute_sim::last_launch().unwrap().launch;
        launches.push((launch.block, launch.grid));
    }
    // The simulator has four multiprocessors: large tiles, small ones, and K cut in four.
    assert_eq!(
        launches,
        [([384, 1, 1], [4, 1, 1]), ([256, 1, 1], [2, 1, 1]), ([256, 1, 1], [4, 1, 1])]
    );

    let scaled = |a, b, out| matmul_with(a, b, out, Stream::current(), |sums, _| sums * 0.25);
    let storages = [true, false, true].map(|is_row_major| Storage { is_row_major, unit: 16 });
    let (types, shapes) =
        ([DType::F8E4M3, DType::F8E5M2, DType::BF16], [[1, 72, 144], [1, 144, 48], [1, 72, 48]]);
    let compiled =
        compile(scaled, [0, 1, 2].map(|it| storages[it].spec(types[it])), options()).unwrap();
    check(
        &compiled,
        [0, 1, 2].map(|it| storages[it].array(types[it], shapes[it], it as u64)),
        |sum| sum / 4.0,
    );
}

#[test]
fn an_epilogue_knows_the_coordinates_of_its_accumulator() {
    let program = |a, b, bias: Tensor, out| {
        let add_bias = epilogue::bias(bias, bias.size());
        matmul_with(a, b, out, Stream::current(), |sums, places| {
            let row = |index| places.coordinate(index).sizes::<3>()[0].to(DType::F32);
            add_bias(sums, places) + Vector::from_fn(sums.shape(), row)
        });
    };
    let arrays = [
        (DType::F16, &[72, 8][..]),
        (DType::F16, &[8, 136]),
        (DType::F32, &[136]),
        (DType::F32, &[72, 136]),
    ];
    let arrays = arrays.map(|(dtype, shape)| Array::random(dtype, shape, shape[0] as u64));
    for arch in [options().arch.unwrap(), Arch::Sm80] {
        let compiled = compile(program, arrays.each_ref().map(Array::spec), arch).unwrap();
        let [a, b, bias, out] = run_compiled(&compiled, arrays.clone());
        let exact = |m, n| {
            (0..8).map(|k| a.at(&[m, k]) * b.at(&[k, n])).sum::<f64>() + bias.at(&[n]) + m as f64
        };
        let expected = Vec::from_iter((0..72 * 136).map(|index| exact(index / 136, index % 136)));
        assert_close(&out.values(), &expected, rounding(DType::F32));
    }
}

#[test]
fn gelu_is_within_its_bound_and_keeps_what_is_not_a_number() {
    let program = |x: Tensor, fast, exact| {
        elementwise(&[x], fast, Stream::current(), |it| epilogue::gelu(it[0]));
        elementwise(&[x], exact, Stream::current(), |it| {
            let x = it[0].to(DType::F64);
            x * ((x * std::f64::consts::FRAC_1_SQRT_2).erf() + 1.0) / 2.0
        });
    };
    let sweep = (-4000..4000).map(|step| f64::from(step) / 400.0);
    let values = Vec::from_iter(sweep.chain([f64::NAN, f64::INFINITY, 3e38, -3e38]));
    let arrays = [DType::F32, DType::F32, DType::F64].map(|dtype| Array::of(dtype, &values));
    let [_, fast, exact] = run(program, arrays);
    assert_close(&fast.values(), &exact.values(), 1e-6);
}

/// Loads 16 outputs of one position of a filter of 3, over images `(n,w,c)` of 8 channels with a
/// padding of 1.
#[host]
fn unfold(images: Tensor, out: Tensor, position: i64) {
    let pixels = images.select(&[1, 0, 2]).group_modes(0..2);
    let window = Window::forward(3.into(), [1.into(); 2], 1.into(), 1.into());
    let tile = swizzled([0, 4, 3], row_major((16, 8)));
    let tma = Tma::im2col(pixels, &[window], &tile, [16, 8], 1, None);
    let body = || {
        let (shared, arrived) = (Tensor::shared(&tile, DType::I32), Mbarrier::reserve(1));
        arrived.init(1);
        Mbarrier::fence_init();
        arrived.arrive_expect_tx(tma.tile_bytes());
        let policy = CachePolicy::new(EvictionPriority::First);
        let columns = tma.coordinates().tile([16, 8], (0, position));
        tma.with_cache_policy(policy).load(columns, shared, arrived);
        arrived.wait(Scalar::new(DType::I32, 0));
        out.copy_from(shared);
    };
    Kernel::new("unfold", body).launch(1, 1, Stream::current());
}

#[test]
fn im2col_pads_each_image_and_goes_on_into_the_next() {
    needs_hopper!();
    for position in 0..3 {
        let images = Array::random(DType::I32, &[2, 7, 8], 1);
        let program = |images: Tensor, out: Tensor| {
            let images = Tensor::new(images.pointer(), row_major((2, 7, 8)));
            unfold(images, Tensor::new(out.pointer(), row_major((16, 8))), position);
        };
        let [images, out] = run(program, [images, Array::full(DType::I32, &[16, 8], 9.0)]);
        for (row, channel) in (0..16 * 8).map(|index| (index / 8, index % 8)) {
            let (image, padded) = (row / 7, row % 7 + position as usize);
            let is_inside = image < 2 && (1..8).contains(&padded);
            let expected = if is_inside { images.at(&[image, padded - 1, channel]) } else { 0.0 };
            assert_eq!(out.at(&[row, channel]), expected, "row {row}, position {position}");
        }
    }
}
