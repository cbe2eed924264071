//! Finds which values only rename others, how often each is used, and the depth of its loop.

use ferrocute_ir::{Function, Op, Operation, RegionId, Value};

pub struct Usage {
    /// For a value that only renames the bits of another, the first value with those bits.
    roots: Vec<Option<Value>>,
    /// The uses of each root.
    counts: Vec<u32>,
    /// The number of loops around each region's operations.
    depths: Vec<u32>,
}

impl Usage {
    pub fn new(function: &Function) -> Self {
        let mut usage = Usage {
            roots: vec![None; function.value_count()],
            counts: vec![0; function.value_count()],
            depths: vec![0; function.region_count()],
        };
        usage.visit(function, function.body(), 0);
        usage
    }

    fn visit(&mut self, function: &Function, region: RegionId, depth: u32) {
        self.depths[region.index()] = depth;
        for Operation { op, operands, results, .. } in function.operations_of(region) {
            let renames = match op {
                Op::Assume(_) => true,
                Op::Pack => operands.len() == 1,
                Op::Convert => {
                    let (from, to) = (function[operands[0]].dtype, function[results[0]].dtype);
                    from == to || (from.is_integer() && to.is_integer() && from.bits() == to.bits())
                }
                _ => false,
            };
            if renames {
                self.roots[results[0].index()] = Some(self.root(operands[0]));
                continue;
            }
            self.count(operands);
            let repeats = matches!(op, Op::For(..) | Op::Loop(_));
            for inner in op.regions() {
                self.visit(function, inner, depth + u32::from(repeats));
            }
        }
        if let Some(exit) = &function[region].exit {
            self.count(&exit.values);
        }
    }

    fn count(&mut self, values: &[Value]) {
        for &value in values {
            let root = self.root(value);
            self.counts[root.index()] += 1;
        }
    }

    /// The value whose register holds this one. It has the same width, but maybe another type.
    pub fn root(&self, value: Value) -> Value {
        self.roots[value.index()].unwrap_or(value)
    }

    pub fn is_used_once(&self, value: Value) -> bool {
        self.counts[self.root(value).index()] == 1
    }

    pub fn depth(&self, region: RegionId) -> u32 {
        self.depths[region.index()]
    }
}
