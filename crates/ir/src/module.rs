//! A whole program: one host function and the kernels that it launches.

use crate::{Effect, Function, Op, Operation, Origin, Role, Slot, Space, TensorMapParams, Value};

/// A function that runs on the GPU.
#[derive(Clone, Debug, Hash)]
pub struct Kernel {
    /// The name of its PTX entry: a C identifier, unique in the module.
    pub name: String,
    /// The kernel's code.
    pub function: Function,
    /// The threads of a block, if every launch has the same.
    pub block: Option<[u32; 3]>,
    /// How many blocks the assembler must leave room for on a multiprocessor.
    pub min_blocks: Option<u32>,
    /// The alignment of [`Op::SharedBase`] in bytes. All shared memory is dynamic.
    pub shared_align: u32,
    /// The blocks of a cluster along each axis, if it is launched in clusters of a static size.
    pub cluster: Option<[u32; 3]>,
    /// The positions of the parameters that are tensor maps. A launch passes the address of one,
    /// and the kernel gets the generic address of a copy.
    pub tensor_maps: Vec<usize>,
}

impl Kernel {
    /// The most blocks of a cluster that every GPU with clusters takes.
    pub const PORTABLE_CLUSTER: u32 = 8;

    /// A kernel for blocks of any size, with nothing else stated.
    pub fn new(name: impl Into<String>, function: Function) -> Self {
        let (name, tensor_maps) = (name.into(), Vec::new());
        Kernel {
            name,
            function,
            block: None,
            min_blocks: None,
            shared_align: 16,
            cluster: None,
            tensor_maps,
        }
    }

    /// Splits the operands of a launch of it, after the fixed ones, into its arguments and the size
    /// of a run-time cluster, which has three values or none.
    pub fn split_operands<'a>(&self, operands: &'a [Value]) -> (&'a [Value], &'a [Value]) {
        let rest = &operands[Op::LAUNCH_OPERANDS..];
        let has_cluster = rest.len() == self.function.parameters().len() + 3;
        rest.split_at(rest.len() - 3 * usize::from(has_cluster))
    }

    /// The size and alignment of each parameter, in bytes.
    pub fn parameter_slots(&self) -> impl Iterator<Item = Slot> {
        self.function.parameters().iter().enumerate().map(|(position, &parameter)| {
            let bytes = self.function[parameter].dtype.bytes();
            let is_map = self.tensor_maps.contains(&position);
            if is_map { TensorMapParams::SLOT } else { Slot { bytes, align: bytes } }
        })
    }

    /// The bytes of all parameters, padding included.
    pub fn parameter_bytes(&self) -> u32 {
        self.parameter_slots()
            .fold(0, |end: u32, slot| end.next_multiple_of(slot.align) + slot.bytes)
    }
}

/// A traced program. Its hash covers all that the backends read, and is the same in every process.
#[derive(Clone, Debug, Hash)]
pub struct Module {
    /// The code that runs on each call. Its parameters are those of the program's signature.
    pub host: Function,
    /// The kernels, as [`Op::Launch`] numbers them.
    pub kernels: Vec<Kernel>,
}

impl Module {
    /// The most shared memory that a kernel is launched with, if every launch has a constant
    /// amount.
    pub fn shared_bytes(&self, kernel: usize) -> Option<u64> {
        const SHARED_OPERAND: usize = 6;
        let (host, mut most) = (&self.host, Some(0));
        host.walk(host.body(), &mut |_, operation| {
            if matches!(operation.op, Op::Launch(index, _) if index as usize == kernel) {
                let bytes = host.constant(operation.operands[SHARED_OPERAND]).map(|it| it.bits());
                most = most.zip(bytes).map(|(most, bytes)| bytes.max(most));
            }
        });
        most
    }

    /// For each parameter of the host function: whether the address of a store to global memory,
    /// on the host or in a kernel, may be computed from it.
    pub fn written_parameters(&self) -> Vec<bool> {
        let kernels: Vec<_> =
            self.kernels.iter().map(|kernel| written_parameters(&kernel.function, &[])).collect();
        written_parameters(&self.host, &kernels)
    }

    /// For each parameter of the host function: whether memory may be read or written through it,
    /// on the host or in a kernel. One that is only printed or compared is not.
    pub fn reached_parameters(&self) -> Vec<bool> {
        let kernels: Vec<_> =
            self.kernels.iter().map(|kernel| reached_parameters(&kernel.function, &[])).collect();
        reached_parameters(&self.host, &kernels)
    }

    /// For each parameter of the host function: whether the host code may read or write memory
    /// through it, and whether an argument of a kernel may be computed from it.
    pub fn parameter_uses(&self) -> Vec<(bool, bool)> {
        let (mut accessed, mut launched, mut stored) = (Vec::new(), Vec::new(), Vec::new());
        self.host.walk(self.host.body(), &mut |_, operation| match operation.op {
            Op::Load(space) | Op::Store(space) => {
                accessed.extend((space == Space::Global).then_some(operation.operands[0]));
                stored.extend(&operation.operands[1..]);
            }
            Op::Launch(..) => launched.extend(&operation.operands[Op::LAUNCH_OPERANDS..]),
            _ => {}
        });
        let accessed = source_parameters(&self.host, accessed, stored.clone());
        accessed.into_iter().zip(source_parameters(&self.host, launched, stored)).collect()
    }
}

/// The arguments of a launch whose parameters are marked.
fn arguments(launch: &Operation, marked: &[bool]) -> impl Iterator<Item = Value> {
    launch.operands[Op::LAUNCH_OPERANDS..].iter().zip(marked).filter(|it| *it.1).map(|it| *it.0)
}

fn written_parameters(function: &Function, kernels: &[Vec<bool>]) -> Vec<bool> {
    let (mut work, mut stored) = (Vec::new(), Vec::new());
    function.walk(function.body(), &mut |_, operation| match &operation.op {
        Op::Store(space) => {
            work.extend((*space == Space::Global).then_some(operation.operands[0]));
            stored.extend(&operation.operands[1..]);
        }
        Op::Ptx(instruction) if instruction.effect == Effect::WritesGlobal => {
            work.extend(&operation.operands);
        }
        Op::Launch(kernel, _) => work.extend(arguments(operation, &kernels[*kernel as usize])),
        _ => {}
    });
    source_parameters(function, work, stored)
}

fn reached_parameters(function: &Function, kernels: &[Vec<bool>]) -> Vec<bool> {
    let mut work: Vec<Value> = Vec::new();
    function.walk(function.body(), &mut |_, operation| match &operation.op {
        Op::Launch(kernel, _) => work.extend(arguments(operation, &kernels[*kernel as usize])),
        Op::Ptx(_) => work.extend(&operation.operands),
        Op::Print(_) | Op::Require(_) => {}
        op if op.is_pure() || op.regions().next().is_some() => {}
        // An address that is stored counts too.
        _ => work.extend(&operation.operands),
    });
    source_parameters(function, work, Vec::new())
}

/// For each parameter: whether one of the addresses in `work` may be computed from it.
fn source_parameters(
    function: &Function,
    mut work: Vec<Value>,
    mut stored: Vec<Value>,
) -> Vec<bool> {
    let sources = crate::flow::Sources::new(function);
    let mut reached = vec![false; function.value_count()];
    while let Some(value) = work.pop() {
        if std::mem::replace(&mut reached[value.index()], true) {
            continue;
        }
        work.extend(sources.of(value));
        let Origin::Result(op) = function[value].origin else { continue };
        match function[op].op {
            // A loaded number may be an address that was stored earlier, but is not computed from
            // the address that it was loaded from.
            Op::Load(_) if function[value].dtype.bits() == 64 => {
                work.extend(stored.drain(..).filter(|&value| function[value].dtype.bits() == 64));
            }
            // An address goes to another lane in halves.
            Op::Ptx(ref it) if it.is(Role::Shuffle) => work.extend(&function[op].operands),
            // An instruction that may load gives no address in fewer bits.
            Op::Ptx(ref it) if it.effect != Effect::Pure && function[value].dtype.bits() < 64 => {}
            Op::Load(_) | Op::If(..) | Op::For(..) | Op::Compare(_) => {}
            _ => work.extend(&function[op].operands),
        }
    }
    function.parameters().iter().map(|parameter| reached[parameter.index()]).collect()
}
