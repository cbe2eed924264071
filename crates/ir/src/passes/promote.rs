//! Turns slots that are accessed only at constant offsets into values.
//!
//! A slot is cut into cells, each as wide as the widest element that covers it, so a register
//! tensor can be written as halves and read as words. [`replay`](super::replay) keeps the current
//! value of each cell, and passes the cells that a region writes through that region's exits.

use rustc_hash::FxHashMap;

use crate::{
    Builder, Constant, DType, Function, Op, Operation, RegionId, SlotId, Space, Value, Values,
};

/// One element of a load or store.
#[derive(Clone, Copy)]
struct Element {
    slot: SlotId,
    offset: u32,
    dtype: DType,
}

struct Cell {
    dtype: DType,
    /// The region in which its slot is reserved.
    region: RegionId,
    value: Option<Value>,
}

/// The cells of the slots that can be promoted.
#[derive(Default)]
pub(super) struct Cells {
    /// The cell at each slot, offset and size.
    places: FxHashMap<(SlotId, u32, u32), usize>,
    cells: Vec<Cell>,
    /// For each region, the outer cells that are written under the operation that holds it.
    written: Vec<Vec<usize>>,
}

impl Cells {
    pub(super) fn new(function: &Function) -> Self {
        let escapes = escaping_slots(function);
        let mut all = Vec::new();
        function.walk(function.body(), &mut |_, operation| {
            let kept = elements(function, operation).filter(|it| !escapes[it.slot.index()]);
            all.extend(kept.map(|element| (element, operation.operands[0])));
        });
        all.sort_by_key(|(element, _)| std::cmp::Reverse(element.dtype.bytes()));

        let mut cells = Cells::default();
        for (element, address) in all {
            if cells.find(element).is_none() {
                let Element { slot, offset, dtype } = element;
                cells.places.insert((slot, offset, dtype.bytes()), cells.cells.len());
                let region = function[function.base_and_offset(address).0].region;
                cells.cells.push(Cell { dtype, region, value: None });
            }
        }
        cells.written = vec![Vec::new(); function.region_count()];
        cells.note_writes(function, function.body(), &mut Vec::new());
        cells
    }

    pub(super) fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }

    /// The cell that holds an element, and the element's index in it.
    fn find(&self, element: Element) -> Option<(usize, u8)> {
        let bytes = element.dtype.bytes();
        [8, 4, 2, 1].into_iter().filter(|&size| size >= bytes).find_map(|size| {
            let within = element.offset % size;
            let cell = self.places.get(&(element.slot, element.offset - within, size))?;
            Some((*cell, (within / bytes) as u8))
        })
    }

    fn note_writes(&mut self, function: &Function, region: RegionId, outer: &mut Vec<usize>) {
        let mut written = Vec::new();
        for operation in function.operations_of(region) {
            if matches!(operation.op, Op::Store(_)) {
                let cells = elements(function, operation).filter_map(|it| self.find(it));
                written.extend(cells.map(|(cell, _)| cell));
            }
            let mut inside = Vec::new();
            operation.op.regions().for_each(|inner| self.note_writes(function, inner, &mut inside));
            inside.sort_unstable();
            inside.dedup();
            operation.op.regions().for_each(|inner| self.written[inner.index()] = inside.clone());
            written.extend(inside);
        }
        outer.extend(written.into_iter().filter(|&cell| self.cells[cell].region != region));
    }

    /// Performs a load or store on cells and gives its results, unless its slot stays in memory.
    pub(super) fn access(
        &mut self,
        function: &Function,
        operation: &Operation,
        operands: &[Value],
        builder: &mut Builder,
    ) -> Option<Values> {
        let mut results = Values::new();
        let mut elements = elements(function, operation).peekable();
        elements.peek()?;
        for (position, element) in elements.enumerate() {
            let (cell, index) = self.find(element)?;
            let whole = self.value(cell, builder);
            match operands.get(position + 1) {
                Some(&part) => self.cells[cell].value = Some(insert(builder, whole, index, part)),
                None => results.push(builder.extract(whole, index, element.dtype)),
            }
        }
        Some(results)
    }

    /// A cell that was never written holds zero.
    fn value(&self, cell: usize, builder: &mut Builder) -> Value {
        let Cell { dtype, value, .. } = self.cells[cell];
        value.unwrap_or_else(|| builder.constant(Constant::from_bits(dtype, 0)))
    }

    /// The current values of the cells that pass through a region's exits.
    pub(super) fn passing(&self, region: RegionId, builder: &mut Builder) -> Values {
        let written = self.written.get(region.index()).into_iter().flatten();
        written.map(|&cell| self.value(cell, builder)).collect()
    }

    /// Sets those cells from the end of a list, and gives what stands before.
    pub(super) fn receive(&mut self, region: RegionId, mut values: Values) -> Values {
        let written = self.written.get(region.index()).map_or(&[][..], Vec::as_slice);
        for (&cell, value) in written.iter().zip(values.drain(values.len() - written.len()..)) {
            self.cells[cell].value = Some(value);
        }
        values
    }
}

/// `whole` with the part at an index replaced.
fn insert(builder: &mut Builder, whole: Value, index: u8, part: Value) -> Value {
    let (whole_type, part_type) = (builder.dtype(whole), builder.dtype(part));
    let count = (whole_type.bits() / part_type.bits()) as u8;
    if count == 8 {
        let half = builder.extract(whole, index / 4, DType::U32);
        let half = insert(builder, half, index % 4, part);
        return insert(builder, whole, index / 4, half);
    }
    let kept = |i| if i == index { part } else { builder.extract(whole, i, part_type) };
    let parts: Values = (0..count).map(kept).collect();
    builder.pack(&parts, whole_type)
}

/// The slot and offset that an address is, if it is a slot's address plus a constant.
fn place(function: &Function, address: Value) -> Option<(SlotId, i64)> {
    let (base, offset) = function.base_and_offset(address);
    let Op::SlotAddress(slot) = function.definition(base)?.op else { return None };
    Some((slot, offset))
}

/// Whether it only stores what was read from constant places outside a slot. Such a value is
/// undefined, so it may as well be what the memory holds. CuTe DSL drops these stores too, and
/// programs whose unrolled loops run past a register tensor rely on that.
pub(super) fn stores_nothing(function: &Function, operation: &Operation) -> bool {
    let is_outside = |&value: &Value| {
        let load = function.definition(value).filter(|it| it.op == Op::Load(Space::Local));
        load.and_then(|it| place(function, it.operands[0]))
            .is_some_and(|(slot, offset)| offset >= function[slot].bytes.into())
    };
    matches!(operation.op, Op::Store(_)) && operation.operands[1..].iter().all(is_outside)
}

/// The elements of a load or store at a constant, aligned place inside a slot; else none.
fn elements(function: &Function, operation: &Operation) -> impl Iterator<Item = Element> + use<> {
    let values = match operation.op {
        Op::Load(Space::Local) => &operation.results[..],
        Op::Store(Space::Local) => &operation.operands[1..],
        _ => &[],
    };
    let count = values.len() as u32;
    let first = values.first().and_then(|&value| {
        let (slot, offset) = place(function, operation.operands[0])?;
        let (offset, dtype) = (u32::try_from(offset).ok()?, function[value].dtype);
        let is_inside = offset.checked_add(count * dtype.bytes())? <= function[slot].bytes;
        (is_inside && offset % dtype.bytes() == 0).then_some(Element { slot, offset, dtype })
    });
    first.into_iter().flat_map(move |first| {
        (0..count).map(move |i| Element { offset: first.offset + i * first.dtype.bytes(), ..first })
    })
}

/// For each slot, whether its address has any use other than in such a load or store.
fn escaping_slots(function: &Function) -> Vec<bool> {
    let mut escapes = vec![false; function.slot_count()];
    let mut escape = |values: &[Value]| {
        for (slot, _) in values.iter().filter_map(|&value| place(function, value)) {
            escapes[slot.index()] = true;
        }
    };
    function.each_region(|_, region| {
        for operation in region.operations.iter().map(|&op| &function[op]) {
            let is_offset = matches!(operation.op, Op::Binary(_))
                && place(function, operation.results[0]).is_some();
            let is_plain = is_offset || elements(function, operation).next().is_some();
            escape(&operation.operands[usize::from(is_plain)..]);
        }
        region.exit.iter().for_each(|exit| escape(&exit.values));
    });
    escapes
}
