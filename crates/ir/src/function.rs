//! Functions: arenas of values, operations and regions, addressed by dense ids.
//!
//! A value is defined once, and is visible from there to the end of its region, nested regions
//! included. Constants belong to no region. The arenas may hold entries that the body does not
//! reach, so walk a function from [`Function::body`].

use std::hash::{Hash, Hasher};
use std::ops::Index;

use smallvec::SmallVec;

use crate::{Constant, DType, Facts, Location, Op};

macro_rules! ids {
    ($($(#[$doc:meta])* $id:ident -> $field:ident: $data:ty;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $id(pub(crate) u32);

        impl $id {
            /// The position in the function's arena, for side tables.
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl Index<$id> for Function {
            type Output = $data;

            fn index(&self, id: $id) -> &$data {
                &self.$field[id.index()]
            }
        }
    )*};
}

ids! {
    /// A scalar in SSA form.
    Value -> values: ValueData;
    /// An operation of a function.
    OpId -> operations: Operation;
    /// A region of a function.
    RegionId -> regions: Region;
    /// A slot of a function.
    SlotId -> slots: Slot;
}

/// A short list of values.
pub type Values = SmallVec<[Value; 4]>;

/// Where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// It is known while compiling.
    Constant(Constant),
    /// It is a parameter of its region.
    Parameter,
    /// It is a result of this operation.
    Result(OpId),
}

/// What is known of a [`Value`].
#[derive(Clone, Debug, Hash)]
pub struct ValueData {
    /// The value's type.
    pub dtype: DType,
    /// Where the value is defined.
    pub origin: Origin,
    /// The region in which it is defined; the body for a constant.
    pub region: RegionId,
    /// The value's range and divisibility, if it is an integer or a `bool`.
    pub facts: Facts,
}

/// An [`Op`] applied to values.
#[derive(Clone, Debug)]
pub struct Operation {
    /// The kind of operation.
    pub op: Op,
    /// The values that it reads.
    pub operands: Values,
    /// The values that it defines.
    pub results: Values,
    /// The user's line.
    pub location: Location,
}

/// The folders of its source file are left out, as they are of a bundle.
impl Hash for Operation {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Operation { op, operands, results, location } = self;
        (op, operands, results, location.file_name(), location.line).hash(state);
    }
}

/// How a region ends: control leaves `target`, which is that region or one around it.
///
/// The operation that holds the target says what leaving it means. Leaving the function's body
/// returns.
#[derive(Clone, Debug, Hash)]
pub struct Exit {
    /// The outermost region that is left.
    pub target: RegionId,
    /// The results, or the next carried values of a loop.
    pub values: Values,
}

/// A sequence of operations.
#[derive(Clone, Debug, Default, Hash)]
pub struct Region {
    /// The values that are set on entry.
    pub parameters: Values,
    /// The operations, in order.
    pub operations: Vec<OpId>,
    /// How it ends. `None` if control never gets past the last operation.
    pub exit: Option<Exit>,
}

/// Memory that is private to one thread and one call. Its contents start undefined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    /// The size.
    pub bytes: u32,
    /// The alignment in bytes, a power of two.
    pub align: u32,
}

/// A host function or the code of a kernel. Make one with a [`Builder`](crate::Builder).
#[derive(Clone, Debug, Hash)]
pub struct Function {
    pub(crate) values: Vec<ValueData>,
    pub(crate) operations: Vec<Operation>,
    pub(crate) regions: Vec<Region>,
    pub(crate) slots: Vec<Slot>,
    pub(crate) result_types: Vec<DType>,
    /// The bodies of the loops that are yet to be pipelined, and by how many iterations.
    pub(crate) prefetch_stages: Vec<(RegionId, u16)>,
}

impl Function {
    /// The outermost region.
    pub fn body(&self) -> RegionId {
        RegionId(0)
    }

    /// The function's parameters.
    pub fn parameters(&self) -> &[Value] {
        &self[self.body()].parameters
    }

    /// The types of the values with which the body is left.
    pub fn result_types(&self) -> &[DType] {
        &self.result_types
    }

    /// The size of a side table indexed by [`Value`].
    pub fn value_count(&self) -> usize {
        self.values.len()
    }

    /// The size of a side table indexed by [`OpId`].
    pub fn operation_count(&self) -> usize {
        self.operations.len()
    }

    /// The size of a side table indexed by [`RegionId`].
    pub fn region_count(&self) -> usize {
        self.regions.len()
    }

    /// The size of a side table indexed by [`SlotId`].
    pub fn slot_count(&self) -> usize {
        self.slots.len()
    }

    /// The constant that a value is, if it is one.
    pub fn constant(&self, value: Value) -> Option<Constant> {
        match self[value].origin {
            Origin::Constant(constant) => Some(constant),
            _ => None,
        }
    }

    /// The number that a value is, if it is an integer or `bool` constant.
    pub fn integer(&self, value: Value) -> Option<i128> {
        self.constant(value)?.as_integer()
    }

    /// The operation that gives a value, if one does.
    pub fn definition(&self, value: Value) -> Option<&Operation> {
        match self[value].origin {
            Origin::Result(op) => Some(&self[op]),
            _ => None,
        }
    }

    /// Visits the operations under a region in program order, each before those that it holds.
    pub fn walk<'f>(&'f self, region: RegionId, visit: &mut impl FnMut(OpId, &'f Operation)) {
        for &id in &self[region].operations {
            visit(id, &self[id]);
            for inner in self[id].op.regions() {
                self.walk(inner, visit);
            }
        }
    }

    /// The first operation under a region, in program order, that passes a test.
    pub(crate) fn find(
        &self,
        region: RegionId,
        test: &impl Fn(&Operation) -> bool,
    ) -> Option<&Operation> {
        self.operations_of(region).find_map(|it| match test(it) {
            true => Some(it),
            false => it.op.regions().find_map(|inner| self.find(inner, test)),
        })
    }

    /// A region's own operations, in order.
    pub fn operations_of(&self, region: RegionId) -> impl Iterator<Item = &Operation> {
        self[region].operations.iter().map(|&id| &self[id])
    }

    /// Moves all operations of one region to the end of another.
    pub(crate) fn append_region(&mut self, into: RegionId, from: RegionId) {
        let moved = std::mem::take(&mut self.regions[from.index()].operations);
        for result in moved.iter().flat_map(|id| &self.operations[id.index()].results) {
            self.values[result.index()].region = into;
        }
        self.regions[into.index()].operations.extend(moved);
    }

    /// Visits every region with its id, outer ones first.
    pub(crate) fn each_region<'f>(&'f self, mut visit: impl FnMut(RegionId, &'f Region)) {
        visit(self.body(), &self[self.body()]);
        self.walk(self.body(), &mut |_, operation| {
            operation.op.regions().for_each(|inner| visit(inner, &self[inner]));
        });
    }

    /// Visits a region and every region under it, outer ones first.
    pub fn walk_regions<'f>(&'f self, region: RegionId, mut visit: impl FnMut(&'f Region)) {
        visit(&self[region]);
        self.walk(region, &mut |_, operation| {
            operation.op.regions().for_each(|inner| visit(&self[inner]));
        });
    }

    /// Splits an integer into a base and a constant that is added to it.
    pub fn base_and_offset(&self, value: Value) -> (Value, i64) {
        if let Some(Operation { op: Op::Binary(crate::BinaryOp::Add), operands, .. }) =
            self.definition(value)
            && let Some(offset) = self.constant(operands[1])
            && offset.dtype().is_integer()
        {
            return (operands[0], offset.as_signed());
        }
        (value, 0)
    }
}
