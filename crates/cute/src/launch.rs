//! Kernels, their launch options, and the streams and events of a launch.
//!
//! A kernel is traced at its launch, so its code knows the bounds of its indices.

use ferrocute_ir::{self as ir, DType, LaunchOptions, Op};
use ferrocute_layout::IntoIntTuple;

use crate::control::{Carry, Leaf, Parts, require};
use crate::fail::OrFail;
use crate::trace::{KernelScope, KernelTrace, Launch, Shared, target, warn, with};
use crate::{Int, Scalar, Shape, ensure};

const MAX_THREADS: i64 = 1024;
const MAX_BLOCK_Z: i64 = 64;
/// The most blocks of a cluster on Hopper, for a kernel that allows more than is portable.
const MAX_CLUSTER: i64 = 16;
/// What every driver takes of a kernel's parameters.
const MAX_PARAMETER_BYTES: u32 = 4096;

/// A size or an index along the three axes of a grid or a block.
#[derive(Clone, Copy, Debug)]
pub struct Dim3 {
    /// The axis that changes fastest.
    pub x: Int,
    /// The second axis.
    pub y: Int,
    /// The third axis.
    pub z: Int,
}

impl From<[Int; 3]> for Dim3 {
    fn from([x, y, z]: [Int; 3]) -> Self {
        Dim3 { x, y, z }
    }
}

impl From<Dim3> for [Int; 3] {
    fn from(Dim3 { x, y, z }: Dim3) -> Self {
        [x, y, z]
    }
}

/// A CUDA stream.
#[derive(Clone, Copy, Debug)]
pub struct Stream(Scalar);

impl Stream {
    /// The stream that is current for the caller, such as PyTorch's.
    pub fn current() -> Self {
        Stream(with(|trace| trace.environment_stream.expect("every signature has this parameter")))
    }

    /// The stream with this driver handle. Zero is the default stream.
    pub fn from_handle(handle: Scalar) -> Self {
        Stream(handle.to(DType::U64))
    }

    /// The driver's handle.
    pub fn handle(self) -> Scalar {
        self.0
    }
}

/// A CUDA event that a launch records. It must have been made with timing disabled.
#[derive(Clone, Copy, Debug)]
pub struct Event(Scalar);

impl Event {
    /// The event with this handle of the driver or of the CUDA runtime, which are the same.
    pub fn from_handle(handle: Scalar) -> Self {
        ensure!(handle.dtype().is_integer(), Type, "an event's handle is no {}", handle.dtype());
        Event(handle.to(DType::U64))
    }

    fn checked(self) -> Scalar {
        let message = "the launch's event is null; PyTorch makes one only at its first `record`";
        require(self.0.not_equal(0), message, &[]);
        self.0
    }
}

/// A kernel with its arguments, ready to be launched. Calling a `#[kernel]` function gives one.
#[must_use = "a kernel does nothing until it is launched"]
pub struct Kernel<F> {
    name: String,
    body: F,
    shared_bytes: Option<Int>,
    min_blocks: Option<u32>,
    cluster: Option<[Int; 3]>,
    options: LaunchOptions,
    /// The handles of the completion event and of the programmatic one.
    events: [Scalar; 2],
}

impl<F: FnOnce()> Kernel<F> {
    /// The kernel whose threads each run `body`. It can use any value of the host function.
    pub fn new(name: &str, body: F) -> Self {
        Kernel {
            name: identifier(name),
            body,
            shared_bytes: None,
            min_blocks: None,
            cluster: None,
            options: LaunchOptions::default(),
            events: [Scalar::new(DType::U64, 0); 2],
        }
    }

    /// Puts a text before the name that profilers show. Each character that a PTX name cannot have
    /// becomes `_`.
    pub fn name_prefix(self, prefix: &str) -> Self {
        let start = if prefix.starts_with(|c: char| c.is_ascii_digit()) { "_" } else { "" };
        match prefix {
            "" => self,
            _ => Kernel { name: format!("{start}{}_{}", plain(prefix), self.name), ..self },
        }
    }

    /// Gives each block this much shared memory in all. It gets at least what it allocates.
    pub fn shared_bytes(self, bytes: impl Into<Int>) -> Self {
        Kernel { shared_bytes: Some(bytes.into()), ..self }
    }

    /// Limits the registers so that this many blocks fit on a multiprocessor.
    pub fn min_blocks(self, blocks: u32) -> Self {
        Kernel { min_blocks: (blocks > 0).then_some(blocks), ..self }
    }

    /// Groups the blocks into clusters of one to three sizes, at most 16 blocks in all; not every
    /// GPU takes more than 8. The grid must be a multiple of them. Clusters of several blocks, or
    /// of a run-time size, need sm_90. There, even a cluster of one block allows `st.async`.
    pub fn cluster(self, sizes: impl IntoIntTuple<Int>) -> Self {
        let sizes = checked_cluster(sizes);
        let (arch, is_single) = (target(), sizes.iter().all(|it| it.as_static() == Some(1)));
        ensure!(is_single || arch.supports(ir::Feature::Clusters), Unsupported, "{arch} has no clusters";
            "compile for sm_90");
        Kernel { cluster: arch.supports(ir::Feature::Clusters).then_some(sizes), ..self }
    }

    /// Groups the blocks into clusters of the `preferred` sizes if every GPU with clusters takes
    /// them, and else of the `fallback` ones, which divide them. The kernel must be right for both.
    pub fn preferred_cluster(
        self,
        preferred: impl IntoIntTuple<Int>,
        fallback: impl IntoIntTuple<Int>,
    ) -> Self {
        let (preferred @ [x, y, z], fallback) =
            (checked_cluster(preferred), checked_cluster(fallback));
        let is_portable = (x * y * z).less_or_equal(ir::Kernel::PORTABLE_CLUSTER);
        let size = |axis: usize| {
            let sizes @ [preferred, fallback] = [preferred[axis], fallback[axis]];
            let message = "a preferred cluster's size of {} is no multiple of its fallback's {}";
            require((preferred % fallback).equal(0), message, &sizes);
            is_portable.select(preferred, fallback).to_int()
        };
        self.cluster([0, 1, 2].map(size))
    }

    /// Makes all blocks resident at once, so that they can wait for each other with
    /// [`sync_grid`](crate::gpu::sync_grid). A grid that is too large for that fails the call.
    pub fn cooperative(mut self) -> Self {
        self.options.is_cooperative = true;
        self
    }

    /// Lets the grid start before the stream's previous kernel has ended: a programmatic dependent
    /// launch, from sm_90 on. Each thread must call
    /// [`wait_for_dependencies`](crate::gpu::wait_for_dependencies) before it touches memory that
    /// earlier work writes, or writes what that reads.
    pub fn dependent(mut self) -> Self {
        needs_sm90("a programmatic dependent launch");
        self.options.is_dependent = true;
        self
    }

    /// Records an event once every block has started. `flags` are those of
    /// `cuEventRecordWithFlags`.
    pub fn completion_event(mut self, event: Event, flags: u32) -> Self {
        (self.events[0], self.options.completion_event) = (event.checked(), Some(flags));
        self
    }

    /// Records an event once every block has called
    /// [`launch_dependents`](crate::gpu::launch_dependents) or ended, or with `at_block_start`
    /// once every block has started. It needs sm_90.
    pub fn programmatic_event(mut self, event: Event, flags: u32, at_block_start: bool) -> Self {
        needs_sm90("a programmatic event");
        self.events[1] = event.checked();
        self.options.programmatic_event = Some((flags, at_block_start));
        self
    }

    /// Traces the kernel and launches it. `grid` and `block` have one to three sizes. An empty grid
    /// does nothing.
    pub fn launch(
        self,
        grid: impl IntoIntTuple<Int>,
        block: impl IntoIntTuple<Int>,
        stream: Stream,
    ) {
        let (grid, block) = (axes("grid", grid), axes("block", block));
        let static_block = check_block(block);
        let cluster = self.cluster.unwrap_or([1.into(); 3]);
        for (blocks, size) in grid.into_iter().zip(cluster) {
            let message = "a grid of {} blocks along one axis is no multiple of the cluster's {}";
            require((blocks % size).equal(0), message, &[blocks, size]);
        }
        let is_cooperative = self.options.is_cooperative;
        let launch = Launch { grid, block, cluster, is_cooperative, shared: Shared::default() };
        let tracing = KernelScope::begin(&self.name, launch);
        (self.body)();
        let KernelTrace { builder, launch, mut arguments, .. } = tracing.end();

        let mut function = builder.finish().optimized().or_fail();
        let mut is_used = function.drop_unused_parameters().into_iter();
        arguments.retain(|_| is_used.next() == Some(true));
        let tensor_maps = with(|trace| {
            let host = trace.host.function();
            (0..arguments.len()).filter(|&index| host.is_tensor_map(arguments[index])).collect()
        });
        let asked = self.shared_bytes.map(|bytes| bytes + launch.shared.extra_bytes);
        let shared_bytes = launch_bytes(asked, launch.shared.bytes);
        let sizes = grid.into_iter().chain(block).chain([shared_bytes]);
        let handles = [stream.0].into_iter().chain(self.events);
        let settings: Vec<_> = sizes.map(|size| size.to(DType::I64)).chain(handles).collect();
        let [x, y, z] = cluster.map(|it| it.as_static().map(|it| it as u32));
        let static_cluster = self.cluster.and_then(|_| Some([x?, y?, z?]));
        let run_time_cluster = self.cluster.filter(|_| static_cluster.is_none());
        let last: Vec<_> = run_time_cluster.iter().flatten().map(|it| it.to(DType::I64)).collect();
        let kernel = ir::Kernel {
            name: self.name,
            function,
            block: static_block,
            min_blocks: self.min_blocks,
            shared_align: launch.shared.align(),
            cluster: static_cluster,
            tensor_maps,
        };
        check_parameters(&kernel);
        with(|trace| {
            let index = add_kernel(&mut trace.kernels, kernel);
            let mut operands = trace.values(&settings);
            operands.extend(arguments);
            operands.extend(trace.values(&last));
            trace.host.operation(Op::Launch(index, self.options), &operands, &[]);
        });
    }
}

fn needs_sm90(what: &str) {
    let arch = target();
    ensure!(arch.supports(ir::Feature::DependentLaunch), Unsupported, "{what} needs sm_90, and the target is {arch}";
        "compile for sm_90");
}

fn axes(what: &str, sizes: impl IntoIntTuple<Int>) -> [Int; 3] {
    let sizes = sizes.into_int_tuple();
    ensure!(sizes.rank() <= 3, Value, "a {what} has at most three axes, and {sizes} has more");
    [0, 1, 2].map(|axis| sizes.modes().get(axis).map_or(1.into(), Shape::size))
}

fn checked_cluster(sizes: impl IntoIntTuple<Int>) -> [Int; 3] {
    let sizes @ [x, y, z] = axes("cluster", sizes);
    let is_fine = |size: Int| size.greater_or_equal(1) & size.less_or_equal(MAX_CLUSTER);
    // These bounds are checked next, and keep the product and the kernel's indices small.
    let bounded @ [a, b, c] = sizes.map(|it| it.max(1).min(MAX_CLUSTER));
    let message = format!("a cluster has 1 to {MAX_CLUSTER} blocks, not ({{}},{{}},{{}})");
    require(is_fine(x) & is_fine(y) & is_fine(z) & is_fine(a * b * c), &message, &sizes);
    bounded
}

fn check_block(block: [Int; 3]) -> Option<[u32; 3]> {
    let [x, y, z] = block.map(Int::as_static);
    let sizes @ [x, y, z] = [x?, y?, z?];
    let is_each_fine = sizes.iter().all(|size| (1..=MAX_THREADS).contains(size));
    ensure!(
        is_each_fine && x * y * z <= MAX_THREADS && z <= MAX_BLOCK_Z,
        Value,
        "a block has 1 to {MAX_THREADS} threads and at most {MAX_BLOCK_Z} along z, not \
         ({x},{y},{z})"
    );
    Some(sizes.map(|size| size as u32))
}

fn check_parameters(kernel: &ir::Kernel) {
    let (name, bytes) = (&kernel.name, kernel.parameter_bytes());
    ensure!(bytes <= MAX_PARAMETER_BYTES, Limit,
        "the kernel `{name}` takes {bytes} bytes of run-time values; the limit is \
         {MAX_PARAMETER_BYTES}";
        "pass some of them in a tensor");
}

/// Gives the index of the kernel: that of an equal one, or a new one under a name of its own.
fn add_kernel(kernels: &mut Vec<ir::Kernel>, mut kernel: ir::Kernel) -> u32 {
    let stem = kernel.name.clone();
    let settings = |it: &ir::Kernel| (it.block, it.cluster, it.min_blocks, it.shared_align);
    let is_same = |x: &ir::Kernel, y: &ir::Kernel| {
        settings(x) == settings(y)
            && x.tensor_maps == y.tensor_maps
            && x.function.value_count() == y.function.value_count()
            && x.function.to_string() == y.function.to_string()
    };
    for number in 1.. {
        match kernels.iter().position(|other| other.name == kernel.name) {
            None => break,
            Some(index) if is_same(&kernels[index], &kernel) => return index as u32,
            Some(_) => kernel.name = format!("{stem}_{number}"),
        }
    }
    kernels.push(kernel);
    kernels.len() as u32 - 1
}

/// A PTX entry's name. The prefix is CuTe DSL's, and keeps it clear of PTX's own words. `ptxas`
/// also reads it: it pipelines loops more boldly in a kernel whose name holds "cutlass".
fn identifier(name: &str) -> String {
    format!("kernel_cutlass_{}", plain(name))
}

fn plain(text: &str) -> String {
    text.chars().take(200).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect()
}

/// The bytes that a launch gives each block: what it asks for, and at least what is allocated.
fn launch_bytes(asked: Option<Int>, allocated: u32) -> Int {
    let Some(asked) = asked else { return allocated.into() };
    let arch = target();
    let limit = Int::from(arch.max_shared_bytes());
    let message =
        format!("the launch asks for {{}} bytes of shared memory, and a block of {arch} has {{}}");
    require(asked.greater_or_equal(0) & asked.less_or_equal(limit), &message, &[asked, limit]);
    if let Some(asked) = asked.as_static().filter(|&asked| asked < allocated.into()) {
        warn(format!(
            "the launch asks for {asked} bytes of shared memory, and gets the {allocated} that the \
             kernel allocates"
        ));
    }
    asked.max(allocated)
}

impl Carry for Stream {
    fn visit(&mut self, parts: &mut Parts<'_>) {
        *self = Stream::from_handle(parts.leaf(Leaf::Scalar(self.handle())));
    }
}
