//! The IR as text, for tests and for debugging. Values and regions are numbered in order.

use std::fmt;

use rustc_hash::FxHashMap;

use crate::{Function, Op, RegionId, Value};

impl fmt::Display for Function {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (values, regions) = Default::default();
        Printer { function: self, out, values, regions }.region(self.body(), 0)
    }
}

struct Printer<'a, 'b> {
    function: &'a Function,
    out: &'a mut fmt::Formatter<'b>,
    values: FxHashMap<Value, usize>,
    regions: FxHashMap<RegionId, usize>,
}

impl Printer<'_, '_> {
    fn region(&mut self, id: RegionId, indent: usize) -> fmt::Result {
        let function = self.function;
        let number = self.regions.len();
        self.regions.insert(id, number);
        let parameters = self.definitions(&function[id].parameters);
        writeln!(self.out, "r{number}({parameters}) {{")?;
        for operation in function.operations_of(id) {
            write!(self.out, "{:indent$}  ", "")?;
            if !operation.results.is_empty() {
                let results = self.definitions(&operation.results);
                write!(self.out, "{results} = ")?;
            }
            let operands = self.uses(&operation.operands);
            write!(self.out, "{}{operands}", self.name(&operation.op))?;
            for inner in operation.op.regions() {
                self.out.write_str(" ")?;
                self.region(inner, indent + 2)?;
            }
            writeln!(self.out)?;
        }
        if let Some(exit) = &function[id].exit
            && (exit.target != id || !exit.values.is_empty())
        {
            let (target, values) = (self.regions[&exit.target], self.uses(&exit.values));
            writeln!(self.out, "{:indent$}  leave r{target}{values}", "")?;
        }
        write!(self.out, "{:indent$}}}", "")
    }

    fn name(&self, op: &Op) -> String {
        let lower = |name: &dyn fmt::Debug| format!("{name:?}").to_lowercase();
        match op {
            Op::Unary(op) => lower(op),
            Op::Binary(op) => op.to_string(),
            Op::Compare(op) => op.to_string(),
            Op::XorShift { mask, shift } => format!("xor_shift({mask:#x}, {shift})"),
            Op::Assume(facts) => {
                format!("assume({}..={} by {})", facts.min, facts.max, facts.divisor)
            }
            Op::SlotAddress(id) => {
                let slot = self.function[*id];
                format!("slot{}({} bytes, align {})", id.index(), slot.bytes, slot.align)
            }
            Op::Ptx(instruction) => format!("ptx {:?}", instruction.text),
            Op::If(..) => "if".to_owned(),
            Op::For(_, unroll) => format!("for({})", lower(unroll)),
            Op::Loop(_) => "loop".to_owned(),
            Op::Scope(_) => "scope".to_owned(),
            Op::Print(format) => format!("print {format:?}"),
            Op::Require(format) => format!("require {format:?}"),
            _ => lower(op),
        }
    }

    fn definitions(&mut self, values: &[Value]) -> String {
        let definitions = values.iter().map(|&value| {
            let number = self.values.len();
            self.values.insert(value, number);
            format!("v{number}: {}", self.function[value].dtype)
        });
        definitions.collect::<Vec<_>>().join(", ")
    }

    fn uses(&self, values: &[Value]) -> String {
        let uses = values.iter().map(|value| match self.function.constant(*value) {
            Some(constant) if constant.as_f64().is_nan() => format!(" {:#x}", constant.bits()),
            Some(constant) => format!(" {constant}{}", constant.dtype()),
            None => self.values.get(value).map_or(" ?".to_owned(), |number| format!(" v{number}")),
        });
        uses.collect::<Vec<_>>().join(",")
    }
}
