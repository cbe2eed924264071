//! The thread's current trace: the host function, and the kernel inside it if one is being
//! launched.
//!
//! Users hold small `Copy` handles that are stamped with the function they belong to. A kernel can
//! use any value of its host function: the first use makes it a parameter.
//!
//! This is the tracer's lowest layer. It uses the types of values, and nothing of control flow,
//! the table of instructions or launches, which build on it.

mod arguments;
mod hoist;
mod kernel;
pub(crate) mod overflow;
mod shared;

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering};

use ferrocute_ir::{self as ir, Arch, Builder, Constant, DType, Diagnostic, Facts, Value, Values};
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::arguments::describe;
pub use self::arguments::{expect_host_function, name_arguments};
pub(crate) use self::hoist::{on_host, require_early};
pub(crate) use self::kernel::{KernelScope, KernelTrace, Launch, add_instruction, with_launch};
pub(crate) use self::shared::{
    Reserved, Shared, dynamic_shared, reserve_extra_shared, reserve_shared,
};
use crate::fail::{fail, line, set_line};
use crate::value::Repr;
use crate::{Scalar, ensure, refuse};

thread_local! {
    static CURRENT: RefCell<Option<Trace>> = const { RefCell::new(None) };
}

/// Tells functions apart across all traces and threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Stamp(u32);

impl Stamp {
    fn new() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        Stamp(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// A compilation in progress.
pub(crate) struct Trace {
    stamp: Stamp,
    arch: Arch,
    pub(crate) host: Builder,
    kernel: Option<KernelTrace>,
    pub(crate) kernels: Vec<ir::Kernel>,
    objects: Vec<Rc<dyn Any>>,
    pub(crate) environment_stream: Option<Scalar>,
    /// The path of the argument that each address parameter belongs to.
    pub(crate) paths: FxHashMap<Value, String>,
    /// The `#[host]` function that is being compiled, and once it is entered, its parameters'
    /// names.
    entry: Option<&'static str>,
    pub(crate) names: Option<&'static [&'static str]>,
    /// Whether arguments on the CPU may turn out to be the GPU's.
    pub(crate) places_by_use: bool,
    pub(crate) divmod: crate::promotion::DivmodSemantics,
    pub(crate) warnings: BTreeSet<String>,
    /// The exact values that are known to fit 32 bits in a region of the host function.
    checked: FxHashSet<(Stamp, Value, ir::RegionId)>,
    /// A mistake that was found where unwinding is not possible.
    pub(crate) fault: Option<Diagnostic>,
}

/// Marks the time of a trace. It holds the trace and the line of an enclosing compilation, which
/// become current again when it is dropped.
pub(crate) struct TraceScope(Option<Trace>, ferrocute_ir::Location);

impl TraceScope {
    /// Starts a trace, and sets the current one aside.
    pub(crate) fn begin(arch: Arch) -> Self {
        let trace = Trace {
            stamp: Stamp::new(),
            arch,
            host: Builder::new(),
            kernel: None,
            kernels: Vec::new(),
            objects: Vec::new(),
            environment_stream: None,
            paths: FxHashMap::default(),
            entry: None,
            names: None,
            places_by_use: false,
            divmod: Default::default(),
            warnings: Default::default(),
            checked: Default::default(),
            fault: None,
        };
        TraceScope(CURRENT.replace(Some(trace)), line())
    }

    /// Takes the trace, once it is complete.
    pub(crate) fn take(&self) -> Trace {
        CURRENT.take().expect("the trace is still current")
    }
}

impl Drop for TraceScope {
    fn drop(&mut self) {
        CURRENT.set(self.0.take());
        set_line(self.1);
    }
}

/// Works on the current trace. `work` must not call anything that does so too.
pub(crate) fn with<T>(work: impl FnOnce(&mut Trace) -> T) -> T {
    CURRENT.with_borrow_mut(|current| {
        let Some(trace) = current else {
            refuse!(Scope, "this works only while a function is being compiled";
                "move it into a host function or a kernel");
        };
        if let Some(fault) = &trace.fault {
            fail(fault.clone());
        }
        let size = trace.objects.len().max(trace.builder().function().operation_count());
        ensure!(size <= Builder::MAX_OPERATIONS, Limit,
            "the function has grown past {} operations", Builder::MAX_OPERATIONS;
            "use a run-time loop in place of an unrolled one, or give each thread less work");
        trace.builder().set_location(line());
        work(trace)
    })
}

/// Works on the current trace, if there is one and it is free.
pub(crate) fn try_with<T>(work: impl FnOnce(&mut Trace) -> T) -> Option<T> {
    CURRENT.with(|current| current.try_borrow_mut().ok()?.as_mut().map(work))
}

/// Adds operations on some scalars, and gives the resulting one.
pub(crate) fn build<const N: usize>(
    operands: [Scalar; N],
    add: impl FnOnce(&mut Builder, [Value; N]) -> Value,
) -> Scalar {
    with(|trace| {
        let operands = operands.map(|operand| trace.value(operand));
        let result = add(trace.builder(), operands);
        trace.scalar(result)
    })
}

/// Adds an operation on any number of scalars, and returns its results.
pub(crate) fn operation(op: ir::Op, operands: &[Scalar], results: &[DType]) -> Vec<Scalar> {
    with(|trace| {
        let operands = trace.values(operands);
        let results = trace.builder().operation(op, &operands, results);
        trace.scalars(results)
    })
}

/// Adds a warning at the user's line to those of the current compilation, if there is one.
pub fn warn(message: impl std::fmt::Display) {
    let warning = format!("{}: {message}", line());
    try_with(|trace| trace.warnings.insert(warning));
}

/// Whether a function is being compiled on this thread.
pub fn is_tracing() -> bool {
    try_with(|_| ()).is_some()
}

/// Whether the code being traced runs on the GPU.
pub fn is_in_kernel() -> bool {
    try_with(|trace| trace.kernel.is_some()) == Some(true)
}

/// The architecture that is being compiled for.
pub fn target() -> Arch {
    with(|trace| trace.arch)
}

impl Trace {
    /// The function that is being traced: the kernel, else the host function.
    pub(crate) fn builder(&mut self) -> &mut Builder {
        self.kernel.as_mut().map_or(&mut self.host, |kernel| &mut kernel.builder)
    }

    pub(crate) fn stamp(&self) -> Stamp {
        self.kernel.as_ref().map_or(self.stamp, |kernel| kernel.stamp)
    }

    pub(crate) fn is_in_kernel(&self) -> bool {
        self.kernel.is_some()
    }

    /// A scalar as an operand of the next operation.
    pub(crate) fn value(&mut self, scalar: Scalar) -> Value {
        let value = self.value_anywhere(scalar);
        if self.builder().is_visible(value) {
            return value;
        }
        if self.builder().is_reachable() {
            out_of_scope();
        }
        self.builder().constant(Constant::from_bits(scalar.dtype(), 0))
    }

    /// Some scalars as operands of the next operation.
    pub(crate) fn values(&mut self, scalars: &[Scalar]) -> Values {
        scalars.iter().map(|&scalar| self.value(scalar)).collect()
    }

    /// The handles of some values of the current function.
    pub(crate) fn scalars(&mut self, values: Values) -> Vec<Scalar> {
        values.into_iter().map(|value| self.scalar(value)).collect()
    }

    /// A scalar's value in the current function, in scope or not.
    pub(crate) fn value_anywhere(&mut self, scalar: Scalar) -> Value {
        let value = match scalar.repr() {
            Repr::Constant(constant) => self.builder().constant(constant),
            Repr::Recorded(stamp, value) if stamp == self.stamp() => value,
            Repr::Recorded(stamp, value) if stamp == self.stamp => self.capture(value),
            Repr::Recorded(..) => foreign_value(),
        };
        if let Some((stamp, exact)) = scalar.unchecked() {
            self.check_fits(stamp, exact);
        }
        value
    }

    fn capture(&mut self, value: Value) -> Value {
        let kernel = self.kernel.as_mut().expect("the host's own values need no capture");
        if !self.host.is_visible(value) {
            out_of_scope();
        }
        let dtype = self.host.dtype(value);
        let parameter = *kernel.captured.entry(value).or_insert_with(|| {
            let passed = if dtype == DType::Bool { DType::U32 } else { dtype };
            let argument = self.host.convert(value, passed);
            let parameter = kernel.builder.parameter(passed);
            kernel.builder.promise(parameter, self.host.facts(argument));
            kernel.arguments.push(argument);
            kernel.origins.insert(parameter, argument);
            parameter
        });
        kernel.builder.convert(parameter, dtype)
    }

    /// The handle of a value of the current function.
    pub(crate) fn scalar(&mut self, value: Value) -> Scalar {
        let function = self.builder().function();
        let dtype = function[value].dtype;
        if let Some(constant) = function.constant(value) {
            return constant.into();
        }
        match self.kernel.as_ref().and_then(|kernel| kernel.origins.get(&value)) {
            Some(&origin) => Scalar::recorded(dtype, self.stamp, origin),
            None => Scalar::recorded(dtype, self.stamp(), value),
        }
    }

    /// Whether a scalar is a constant, or comes from outside an open region.
    pub(crate) fn predates(&mut self, scalar: Scalar, region: ir::RegionId) -> bool {
        match scalar.repr() {
            Repr::Recorded(stamp, value) if stamp == self.stamp() => {
                let builder = self.builder();
                builder.is_visible(value) && builder.function()[value].region != region
            }
            _ => true,
        }
    }

    pub(crate) fn facts(&self, stamp: Stamp, value: Value) -> Option<Facts> {
        match &self.kernel {
            Some(kernel) if kernel.stamp == stamp => Some(kernel.builder.facts(value)),
            _ => (self.stamp == stamp).then(|| self.host.facts(value)),
        }
    }
}

pub(crate) fn out_of_scope() -> ! {
    refuse!(Scope, "a value that was computed inside a run-time branch or loop is used outside it";
        "give a variable a value before the branch or loop, and assign to it inside")
}

fn foreign_value() -> ! {
    refuse!(Scope, "a run-time value is used outside the kernel or compilation that made it";
        "pass results out of a kernel through a tensor")
}

/// A `Copy` reference to something that lives as long as the trace.
pub(crate) struct Handle<T> {
    trace: Stamp,
    index: u32,
    kind: PhantomData<fn() -> T>,
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> Handle<T> {
    /// What tells it from every other handle.
    pub(crate) fn id(self) -> (Stamp, u32) {
        (self.trace, self.index)
    }
}

impl<T: 'static> Handle<T> {
    pub(crate) fn new(object: T) -> Self {
        with(|trace| {
            trace.objects.push(Rc::new(object));
            Handle { trace: trace.stamp, index: trace.objects.len() as u32 - 1, kind: PhantomData }
        })
    }

    pub(crate) fn get(self) -> Rc<T> {
        self.try_get().unwrap_or_else(|| foreign_value())
    }

    pub(crate) fn try_get(self) -> Option<Rc<T>> {
        let own = |trace: &mut Trace| {
            (trace.stamp == self.trace).then(|| trace.objects[self.index as usize].clone())
        };
        try_with(own)??.downcast().ok()
    }
}
