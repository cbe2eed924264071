//! Compiles a signature into the tables and the calls that check a call's arguments.
//!
//! The frame holds a [`Binding`] for each parameter and a spare one, then a memory region for each
//! argument that kernels can reach, one for each address that the host code loads, and a spare one.

use std::mem::offset_of;

use ferrocute_ffi::{ErrorKind, MemoryRegion, TVMFFIAny};
use ferrocute_ir::DType;
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::fast_path::Places;
use super::{Access, dtype_key, literal};
use crate::native::{Cell, E, Field, Routine, Target, Word};
use crate::runtime::{self, Argument, Binding, Call, Name, Promise};
use crate::{ArgumentSpec, DeviceKind, Extent, Signature, Stride, SymbolId, TensorSpec};

const REGION_SIZE: i64 = size_of::<MemoryRegion>() as i64;

type Row<F> = Vec<(F, Cell)>;

fn numbers<F, const N: usize>(fields: [(F, i64); N]) -> impl Iterator<Item = (F, Cell)> {
    fields.into_iter().map(|(field, number)| (field, Cell::Number(number)))
}

/// Checks `count` values and gives the host function's parameters, but for the environment's
/// stream. Integers come as `i64` and floats as the bits of an `f64`.
pub(super) fn check<'a>(
    e: E<'a>,
    signature: &Signature,
    access: &Access,
    call: Word<'a>,
    values: Word<'a>,
    count: Word<'a>,
) -> Vec<Word<'a>> {
    let passed: Vec<_> = signature.passed().collect();
    let names = passed.iter().map(|argument| literal(&argument.name)).join(", ");
    let plural = if passed.len() == 1 { "" } else { "s" };
    let list = if passed.len() <= 16 { format!(" ({names})") } else { String::new() };
    let message = format!("takes {} argument{plural}{list}, but got %d", passed.len());
    e.require(count.eq(passed.len() as i64), ErrorKind::Type, &message, || [count]);

    let parameters = signature.parameters().len() as i64 - 1;
    let regions = signature.leaves().iter().filter(|leaf| is_gpu_memory(leaf.spec)).count() as i64;
    let others = access.loaded_addresses as i64 + i64::from(access.has_tables);
    let (given, regions) = (regions, regions + others);
    let first_region = (parameters + 1) * Binding::SIZE;
    let spare_region = first_region + regions * REGION_SIZE;
    let frame = e.stack((spare_region + REGION_SIZE) as usize);
    call.set(Call::Frame, frame);
    call.set(Call::Regions, frame + first_region);
    call.set(Call::RegionCount, regions);
    for offset in (first_region + given * REGION_SIZE..spare_region).step_by(8) {
        frame.store(offset as usize, 0);
    }
    if access.has_tables {
        allow_address(e, call, access.loaded_addresses, e.word(MemoryRegion::ANYWHERE as i64));
    }
    // A symbol that only the strides of size-1 modes use stays at this valid value.
    for (offset, symbol) in (0..).step_by(Binding::SIZE as usize).zip(signature.symbols()) {
        frame.store(offset + Binding::Value.offset() as usize, symbol.divisibility as i64);
        frame.store(offset + Binding::Owner.offset() as usize, 0);
    }

    let mut checker = Checker {
        e,
        signature,
        access,
        call,
        mentioned: FxHashSet::default(),
        gpu_tensors: 0,
        next_binding: signature.symbols().len() as i64 * Binding::SIZE,
        spare_binding: parameters * Binding::SIZE,
        next_region: first_region,
        spare_region,
    };
    checker.list(values, passed.iter().map(|argument| (argument.name.clone(), &argument.spec)));
    let frame = call.get(Call::Frame);
    let value = |index| frame.load((index * Binding::SIZE + Binding::Value.offset()) as usize);
    (0..parameters).map(value).collect()
}

/// Lets simulated kernels use an address that the host code has loaded, as they can a raw pointer.
/// `index` counts such loads.
pub(super) fn allow_address(e: E, call: Word, index: usize, address: Word) {
    let end = call.get(Call::Regions) + call.get(Call::RegionCount) * REGION_SIZE;
    let region = end - (index as i64 + 1) * REGION_SIZE;
    region.store(offset_of!(MemoryRegion, start), address);
    region.store(offset_of!(MemoryRegion, name), e.text("an address that the host code read"));
    region.store(offset_of!(MemoryRegion, flags), MemoryRegion::UNKNOWN_EXTENT as i64);
}

fn is_gpu_memory(spec: &ArgumentSpec<SymbolId>) -> bool {
    match spec {
        ArgumentSpec::Tensor(tensor) => tensor.device == DeviceKind::Gpu,
        ArgumentSpec::Pointer(pointer) => pointer.device == DeviceKind::Gpu,
        _ => false,
    }
}

/// Writes the checks of the arguments in order, knowing what the earlier ones have done.
pub(super) struct Checker<'a, 's> {
    pub e: E<'a>,
    pub signature: &'s Signature,
    access: &'s Access,
    pub call: Word<'a>,
    /// The symbols that earlier arguments use.
    pub mentioned: FxHashSet<SymbolId>,
    pub gpu_tensors: usize,
    next_binding: i64,
    spare_binding: i64,
    next_region: i64,
    spare_region: i64,
}

impl<'a, 's> Checker<'a, 's> {
    fn list(
        &mut self,
        values: Word<'a>,
        items: impl Iterator<Item = (String, &'s ArgumentSpec<SymbolId>)>,
    ) {
        let offsets = (0..).step_by(size_of::<TVMFFIAny>());
        for (offset, (path, spec)) in offsets.zip(items.filter(|(_, spec)| spec.is_passed())) {
            self.argument(&path, spec, values + offset);
        }
    }

    fn argument(&mut self, path: &str, spec: &'s ArgumentSpec<SymbolId>, value: Word<'a>) {
        let take = |next: &mut i64, size| std::mem::replace(next, *next + size);
        let binding = match spec.parameter() {
            Some(_) => take(&mut self.next_binding, Binding::SIZE),
            None => self.spare_binding,
        };
        let region = match is_gpu_memory(spec) {
            true => take(&mut self.next_region, REGION_SIZE),
            false => self.spare_region,
        };
        let (routine, kind, mut row) = self.describe(path, spec);
        row.extend([(Argument::Name, Cell::Text(path.into())), (Argument::Kind, Cell::Text(kind))]);
        row.extend(numbers([(Argument::Binding, binding), (Argument::Region, region)]));
        let e = self.e;
        if let ArgumentSpec::Tensor(tensor) = spec {
            let value = super::packed::unpack_pairs(e, tensor, value);
            let promises = self.mode_promises(path, tensor);
            row.push((Argument::Promises, Cell::At(promises)));
            let places = Places { argument: e.table().rows([row]), promises, binding };
            return self.tensor(tensor, &places, value);
        }
        let row = e.table().rows([row]);
        self.check_with(routine, row, value);
        if let &ArgumentSpec::Symbol(symbol) = spec {
            self.mentioned.insert(symbol);
        } else if let ArgumentSpec::Tuple(items) = spec {
            let values = (self.call.get(Call::Frame) + binding).get(Binding::Value);
            let paths = (0..).map(|position: usize| format!("{path}[{position}]"));
            self.list(values, paths.zip(items));
        }
    }

    /// Calls the routine that checks a value against the [`Argument`] at an offset in the table.
    pub fn check_with(&self, routine: &'static Routine, row: i64, value: Word<'a>) {
        let e = self.e;
        e.propagate(e.call(routine, [self.call, e.address(Target::Table, row), value]));
    }

    /// The routine that checks an argument, what the argument is in words, and its own fields.
    fn describe(
        &self,
        path: &str,
        spec: &ArgumentSpec<SymbolId>,
    ) -> (&'static Routine, String, Row<Argument>) {
        let place = format!("argument `{path}`");
        let integer = |kind: &str, promise: Row<Promise>, unsigned: bool| {
            let promises = (Argument::Promises, Cell::At(self.e.table().rows([promise])));
            let row = vec![promises, (Argument::Unsigned, Cell::Number(unsigned.into()))];
            (&runtime::INTEGER, kind.to_owned(), row)
        };
        let is_written = self.access.written.iter().any(|written| written == path);
        let flags = if is_written { 0 } else { MemoryRegion::READ_ONLY as i64 };
        #[warn(clippy::wildcard_enum_match_arm)]
        match spec {
            ArgumentSpec::Tensor(tensor) => {
                let row = numbers([
                    (Argument::Length, tensor.shape.len() as i64),
                    (Argument::Dtype, dtype_key(tensor.dtype).expect("it was validated")),
                    (Argument::ElementBits, tensor.dtype.element_bits().into()),
                    (Argument::Alignment, tensor.alignment as i64),
                    (Argument::OnGpu, is_gpu_memory(spec).into()),
                    (Argument::RegionFlags, flags),
                    (Argument::MayBeNull, self.access.reached.iter().all(|it| it != path).into()),
                ]);
                (&runtime::TENSOR, "a tensor".into(), row.collect())
            }
            ArgumentSpec::Pointer(pointer) => {
                let flags = (Argument::RegionFlags, flags | MemoryRegion::UNKNOWN_EXTENT as i64);
                let row = numbers([(Argument::Alignment, pointer.alignment as i64), flags]);
                (&runtime::ADDRESS, "a pointer, an integer or None".into(), row.collect())
            }
            ArgumentSpec::Stream(_) => {
                let kind = "a stream (a pointer, an integer or None)";
                (&runtime::ADDRESS, kind.into(), numbers([(Argument::Alignment, 1)]).collect())
            }
            ArgumentSpec::Scalar(dtype) if dtype.is_float() => {
                (&runtime::FLOAT, "a float".into(), Vec::new())
            }
            &ArgumentSpec::Scalar(dtype) => {
                let (min, max) = dtype.range();
                let expected = format!("from {min} to {max} to fit {dtype}");
                let max = max.min(i64::MAX.into()) as i64;
                let kind = if dtype == DType::Bool { "a boolean" } else { "an integer" };
                integer(kind, range(place, expected, min as i64, max, -1), dtype == DType::U64)
            }
            &ArgumentSpec::Symbol(symbol) => {
                integer("an integer", self.symbol_promise(place, symbol, i64::MIN), false)
            }
            &ArgumentSpec::Constant(value) => integer("an integer", exactly(place, value), false),
            ArgumentSpec::None => (&runtime::NONE, "None".into(), Vec::new()),
            ArgumentSpec::Tuple(items) => {
                let length = items.iter().filter(|item| item.is_passed()).count() as i64;
                (&runtime::TUPLE, "a tuple".into(), numbers([(Argument::Length, length)]).collect())
            }
            _ => unreachable!("an unknown kind of argument: {spec:?}"),
        }
    }

    /// Puts the promises of a tensor's extents and strides in the table.
    fn mode_promises(&self, path: &str, tensor: &TensorSpec<SymbolId>) -> i64 {
        let mut rows = Vec::new();
        for (mode, (extent, stride)) in tensor.shape.iter().zip(&tensor.strides).enumerate() {
            let place = format!("shape[{mode}] of argument `{path}`");
            rows.push(match *extent {
                Extent::Static(extent) => exactly(place, extent),
                Extent::Symbol(symbol) => self.symbol_promise(place, symbol, 0),
            });
            let place = format!("strides[{mode}] of argument `{path}`");
            rows.push(match stride {
                &Stride::Static(stride) => exactly(place, stride),
                &Stride::Symbol(symbol) => self.symbol_promise(place, symbol, i64::MIN),
                Stride::Product { factor, symbols } => {
                    let mut row = range(place, self.signature.show_stride(stride), *factor, 0, -1);
                    let factors =
                        symbols.iter().map(|&it| vec![(Name::Key, Cell::Number(binding_of(it)))]);
                    row.push((Promise::Factors, Cell::At(self.e.table().rows(factors))));
                    row.push((Promise::FactorCount, Cell::Number(symbols.len() as i64)));
                    row
                }
            });
        }
        self.e.table().rows(rows)
    }

    fn symbol_promise(&self, place: String, id: SymbolId, least: i64) -> Row<Promise> {
        let symbol = &self.signature.symbols()[id.index()];
        let (dtype, divisor) = (symbol.width.dtype(), symbol.divisibility);
        let (min, max) = (least.max(dtype.range().0 as i64), dtype.range().1 as i64);
        let expected = format!("from {min} to {max}, as `{}` is an {dtype}", symbol.name);
        let twos = divisor.trailing_zeros();
        let odd = divisor >> twos;
        // Each of Newton's steps doubles the number of correct bits, from 3.
        let newton = |x: u64, _| x.wrapping_mul(2_u64.wrapping_sub(odd.wrapping_mul(x)));
        let mut row = range(place, expected, min, max, binding_of(id));
        row.extend(numbers([
            (Promise::Divisor, divisor as i64),
            (Promise::Inverse, (0..5).fold(odd, newton) as i64),
            (Promise::TrailingZeros, twos.into()),
            (Promise::MaxQuotient, (u64::MAX / divisor) as i64),
        ]));
        row
    }
}

/// The offset of a symbol's binding in the frame.
pub(super) fn binding_of(symbol: SymbolId) -> i64 {
    symbol.index() as i64 * Binding::SIZE
}

fn range(place: String, expected: String, min: i64, max: i64, symbol: i64) -> Row<Promise> {
    let mut row =
        vec![(Promise::Place, Cell::Text(place)), (Promise::Expected, Cell::Text(expected))];
    row.extend(numbers([(Promise::Min, min), (Promise::Max, max), (Promise::Symbol, symbol)]));
    row
}

fn exactly(place: String, value: i64) -> Row<Promise> {
    range(place, value.to_string(), value, value, -1)
}
