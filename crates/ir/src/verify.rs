//! Checks that a function keeps the IR's rules. A failure is a fault in Ferrocute.

use crate::{BinaryOp, DType, Function, Op, Origin, RegionId, UnaryOp, Value};

/// Whether an operation that holds no region takes and gives these types.
pub(crate) fn has_types(op: &Op, operands: &[DType], results: &[DType]) -> bool {
    use DType::*;
    let is_number = |dtype: DType| dtype.is_integer() || (dtype.is_float() && dtype.bits() >= 16);
    let is_wide_float = |dtype: DType| matches!(dtype, F32 | F64);
    let is_vector = |types: &[DType]| {
        matches!(types.len(), 1 | 2 | 4)
            && types.iter().all(|&dtype| dtype == types[0] && dtype != Bool)
            && types[0].bytes() * types.len() as u32 <= 16
    };
    match (op, operands, results) {
        (Op::Unary(op), &[x], &[y]) if x == y => match op {
            UnaryOp::Neg => is_number(x),
            UnaryOp::Abs => is_number(x) && (x.is_signed() || x.is_float()),
            UnaryOp::Not => x.is_integer() || x == Bool,
            UnaryOp::CountOnes | UnaryOp::LeadingZeros => x.is_integer() && x.bits() >= 32,
            _ => is_wide_float(x),
        },
        (Op::Binary(op), &[x, y], &[z]) if x == y && y == z => match op {
            BinaryOp::Div => x.is_integer() || is_wide_float(x),
            BinaryOp::Rem | BinaryOp::Shl | BinaryOp::Shr => x.is_integer(),
            BinaryOp::And | BinaryOp::Or | BinaryOp::Xor => x.is_integer() || x == Bool,
            _ => is_number(x),
        },
        (Op::Fma, &[x, y, z], &[sum]) => is_wide_float(x) && [y, z, sum] == [x; 3],
        (Op::Compare(_), &[x, y], [Bool]) => x == y && is_number(x),
        (Op::Select, &[Bool, x, y], &[z]) => x == y && y == z,
        (Op::Convert, &[x], &[y]) => {
            let is_plain = |dtype: DType| dtype.is_integer() || is_wide_float(dtype);
            [x, y].iter().all(|it| *it != Bool && !it.converts_by_bits())
                && (x == F32 || y == F32 || (is_plain(x) && is_plain(y)))
        }
        (Op::Pack, parts, &[whole]) => {
            let fits = |part: &DType| part.bits() * parts.len() as u32 == whole.bits();
            matches!(parts.len(), 1 | 2 | 4)
                && whole != Bool
                && parts.iter().all(|part| *part != Bool && fits(part))
        }
        (Op::Extract(index), &[whole], &[part]) => {
            part != Bool
                && part.bits() < whole.bits()
                && u32::from(*index) * part.bits() < whole.bits()
        }
        (Op::XorShift { .. } | Op::Assume(_), &[x], &[y]) => x == y && x.is_integer(),
        (Op::SlotAddress(_), [], [U64]) | (Op::SharedBase, [], [U32]) | (Op::Ptx(_), ..) => true,
        (Op::Load(space), [address], values) | (Op::Store(space), [address, values @ ..], []) => {
            *address == space.address_type() && is_vector(values)
        }
        (Op::Print(_), values, []) => {
            values.iter().all(|&dtype| dtype == F64 || (dtype.is_integer() && dtype.bits() >= 32))
        }
        (Op::Require(_), [Bool, values @ ..], []) => {
            values.len() <= Op::MAX_REQUIRE_VALUES && values.iter().all(|&dtype| dtype == I64)
        }
        (
            Op::Launch(..),
            [I64, I64, I64, I64, I64, I64, I64, U64, U64, U64, arguments @ ..],
            [],
        ) => !arguments.contains(&Bool),
        (Op::EncodeTensorMap(map), [U64, sizes @ ..], [U64]) => {
            let bounds =
                if map.options.is_im2col { 3 * map.tile.len().saturating_sub(2) } else { 0 };
            sizes.len() + 1 == 2 * map.tile.len() + bounds
                && sizes.iter().all(|&dtype| dtype == I64)
        }
        (Op::Multiprocessors, [], [I32]) => true,
        _ => false,
    }
}

impl Function {
    /// Checks types, that each value is in view where it is used, and that each exit fits its
    /// target.
    pub fn verify(&self) -> Result<(), String> {
        let mut verifier = Verifier {
            function: self,
            receivers: self.receivers(),
            in_view: vec![false; self.value_count()],
            open: Vec::new(),
        };
        verifier.region(self.body())
    }
}

struct Verifier<'f> {
    function: &'f Function,
    receivers: Vec<&'f [Value]>,
    in_view: Vec<bool>,
    open: Vec<RegionId>,
}

impl Verifier<'_> {
    fn region(&mut self, id: RegionId) -> Result<(), String> {
        let function = self.function;
        let region = &function[id];
        self.open.push(id);
        self.set_in_view(&region.parameters, true);
        for operation in region.operations.iter().map(|&op| &function[op]) {
            let operands = self.types_in_view(&operation.operands)?;
            let results = self.types(&operation.results);
            let parameters = |body: RegionId| self.types(&function[body].parameters);
            let is_right = match (&operation.op, &operands[..]) {
                (Op::If(..), operands) => operands == [DType::Bool],
                (Op::Scope(_), operands) => operands.is_empty(),
                (Op::Loop(body), initial) => results.is_empty() && parameters(*body) == initial,
                (Op::For(body, _), &[start, stop, step, ref initial @ ..]) => {
                    start.is_integer()
                        && [stop, step] == [start; 2]
                        && results == initial
                        && parameters(*body) == operands[2..]
                }
                (op, operands) => has_types(op, operands, &results),
            };
            if !is_right {
                return Err(format!("{:?} of {operands:?} gives {results:?}", operation.op));
            }
            operation.op.regions().try_for_each(|inner| self.region(inner))?;
            self.set_in_view(&operation.results, true);
        }
        if let Some(exit) = &region.exit {
            let expected = match exit.target == function.body() {
                true => function.result_types().to_vec(),
                false => self.types(self.receivers[exit.target.index()]),
            };
            if !self.open.contains(&exit.target) || self.types_in_view(&exit.values)? != expected {
                return Err(format!("the exit of {id:?} does not fit {:?}", exit.target));
            }
        }
        self.set_in_view(&region.parameters, false);
        for &op in &region.operations {
            self.set_in_view(&function[op].results, false);
        }
        self.open.pop();
        Ok(())
    }

    fn set_in_view(&mut self, values: &[Value], in_view: bool) {
        values.iter().for_each(|value| self.in_view[value.index()] = in_view);
    }

    fn types(&self, values: &[Value]) -> Vec<DType> {
        values.iter().map(|&value| self.function[value].dtype).collect()
    }

    fn types_in_view(&self, values: &[Value]) -> Result<Vec<DType>, String> {
        let is_constant = |value: Value| matches!(self.function[value].origin, Origin::Constant(_));
        match values.iter().find(|&&value| !self.in_view[value.index()] && !is_constant(value)) {
            Some(value) => Err(format!("{value:?} is used where it is not in view")),
            None => Ok(self.types(values)),
        }
    }
}
