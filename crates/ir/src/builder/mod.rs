//! Builds a [`Function`], simplifying as it goes.
//!
//! A pure operation is folded, merged with an equal one that is in scope, and placed outside every
//! loop that it does not depend on. So the value that comes back may be a constant or an old value.
//! Operands of the wrong type are the caller's bug; the tracer checks users' programs.

mod fold_bits;
mod fold_integer;
mod fold_logic;
mod regions;
mod small_float;

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use self::regions::{Frame, Nesting};
use crate::verify::has_types;
use crate::{
    BinaryOp, CompareOp, Constant, DType, Facts, Function, Location, Op, OpId, Operation, Origin,
    Region, RegionId, Role, Slot, SlotId, Space, UnaryOp, Value, ValueData, Values,
};

/// How deep one rewrite may set off others. It keeps the work per operation bounded.
const MAX_REWRITE_DEPTH: u32 = 24;

/// A function under construction.
///
/// ```
/// use ferrocute_ir::{BinaryOp, Builder, DType};
/// let mut builder = Builder::new();
/// let x = builder.parameter(DType::I32);
/// let one = builder.integer(DType::I32, 1);
/// let more = builder.binary(BinaryOp::Add, x, one);
/// assert_eq!(builder.binary(BinaryOp::Sub, more, one), x);
/// ```
#[derive(Debug)]
pub struct Builder {
    pub(crate) function: Function,
    frames: Vec<Frame>,
    /// The positions in `frames` of the open loops.
    loops: Vec<usize>,
    /// How many of the open loops hold a wait for `wgmma` so far.
    waiting_loops: u32,
    nesting: Vec<Nesting>,
    constants: FxHashMap<Constant, Value>,
    known: FxHashMap<(Op, Values, DType), Value>,
    rewrite_depth: u32,
    /// A closed region that takes pure operations as they come; see [`Builder::amend_exit`].
    amending: Option<RegionId>,
    location: Location,
}

impl Default for Builder {
    fn default() -> Self {
        Builder::new()
    }
}

impl Builder {
    /// The most operations that a function may have. Callers refuse to go past it.
    pub const MAX_OPERATIONS: usize = 1 << 21;
    /// The deepest that a program's branches and loops may nest. Callers refuse to go past it, and
    /// add only a few regions of their own to each level.
    pub const MAX_DEPTH: usize = 256;

    /// An empty function.
    pub fn new() -> Self {
        let function = Function {
            values: Vec::new(),
            operations: Vec::new(),
            regions: vec![Region::default()],
            slots: Vec::new(),
            result_types: Vec::new(),
            prefetch_stages: Vec::new(),
        };
        Builder {
            frames: vec![Frame::body(function.body())],
            function,
            loops: Vec::new(),
            waiting_loops: 0,
            nesting: vec![Nesting::default()],
            constants: FxHashMap::default(),
            known: FxHashMap::default(),
            rewrite_depth: 0,
            amending: None,
            location: Location::UNKNOWN,
        }
    }

    /// What has been built so far.
    pub fn function(&self) -> &Function {
        &self.function
    }

    /// The source line that the next operations get.
    pub fn location(&self) -> Location {
        self.location
    }

    /// Sets the source line of the next operations.
    pub fn set_location(&mut self, location: Location) {
        self.location = location;
    }

    /// The type of a value.
    pub fn dtype(&self, value: Value) -> DType {
        self.function[value].dtype
    }

    /// What is known of an integer or `bool`.
    pub fn facts(&self, value: Value) -> Facts {
        self.function[value].facts
    }

    /// Adds a parameter to the function. It can be done at any time.
    pub fn parameter(&mut self, dtype: DType) -> Value {
        self.region_parameter(self.function.body(), dtype)
    }

    /// Records facts that hold of a value everywhere, such as a parameter's checked alignment.
    pub fn promise(&mut self, value: Value, facts: Facts) {
        let data = &mut self.function.values[value.index()];
        if data.dtype.is_integer() && !matches!(data.origin, Origin::Constant(_)) {
            data.facts = data.facts.and(facts);
        }
    }

    /// The value of a constant.
    pub fn constant(&mut self, constant: Constant) -> Value {
        if let Some(&value) = self.constants.get(&constant) {
            return value;
        }
        let dtype = constant.dtype();
        let facts = constant.as_integer().map_or(Facts::of_type(dtype), Facts::exactly);
        let value = self.define(dtype, Origin::Constant(constant), self.function.body(), facts);
        self.constants.insert(constant, value);
        value
    }

    /// An integer constant, wrapped into its type.
    pub fn integer(&mut self, dtype: DType, value: i128) -> Value {
        self.constant(Constant::integer(dtype, value))
    }

    /// A float constant, rounded to its type.
    pub fn float(&mut self, dtype: DType, value: f64) -> Value {
        self.constant(Constant::float(dtype, value))
    }

    /// A `bool` constant.
    pub fn boolean(&mut self, value: bool) -> Value {
        self.constant(Constant::boolean(value))
    }

    /// Adds an [`Op::Unary`].
    pub fn unary(&mut self, op: UnaryOp, x: Value) -> Value {
        self.pure(Op::Unary(op), &[x], self.dtype(x))
    }

    /// Adds an [`Op::Binary`].
    pub fn binary(&mut self, op: BinaryOp, x: Value, y: Value) -> Value {
        self.pure(Op::Binary(op), &[x, y], self.dtype(x))
    }

    /// Adds an [`Op::Binary`] of an integer and a constant of its type.
    pub fn binary_with(&mut self, op: BinaryOp, x: Value, y: i128) -> Value {
        let y = self.integer(self.dtype(x), y);
        self.binary(op, x, y)
    }

    /// Adds an [`Op::Fma`].
    pub fn fma(&mut self, x: Value, y: Value, z: Value) -> Value {
        self.pure(Op::Fma, &[x, y, z], self.dtype(x))
    }

    /// Adds an [`Op::Compare`].
    pub fn compare(&mut self, op: CompareOp, x: Value, y: Value) -> Value {
        self.pure(Op::Compare(op), &[x, y], DType::Bool)
    }

    /// Adds an [`Op::Select`].
    pub fn select(&mut self, condition: Value, x: Value, y: Value) -> Value {
        self.pure(Op::Select, &[condition, x, y], self.dtype(x))
    }

    /// Converts between any two types, as [`Constant::convert`] does, by the steps that the IR has.
    pub fn convert(&mut self, x: Value, to: DType) -> Value {
        let from = self.dtype(x);
        let is_small_float = |dtype: DType| dtype.is_float() && dtype.bits() < 32;
        if from == to {
            x
        } else if from == DType::Bool {
            let [one, zero] =
                [true, false].map(|x| self.constant(Constant::boolean(x).convert(to)));
            self.select(x, one, zero)
        } else if from == DType::I4 {
            let wide = self.sign_extend_i4(x);
            self.convert(wide, to)
        } else if to == DType::I4 {
            self.narrow_to_i4(x)
        } else if (from.converts_by_bits() && to == DType::F32)
            || (to.converts_by_bits() && from == DType::F32)
        {
            self.convert_by_bits(x, to)
        } else if (is_small_float(from) && to != DType::F32)
            || (is_small_float(to) && from != DType::F32)
        {
            let middle = self.intermediate_f32(x, to);
            self.convert(middle, to)
        } else if to == DType::Bool {
            let zero = self.constant(Constant::from_bits(from, 0));
            self.compare(CompareOp::Ne, x, zero)
        } else {
            self.pure(Op::Convert, &[x], to)
        }
    }

    /// Adds an [`Op::Pack`].
    pub fn pack(&mut self, parts: &[Value], whole: DType) -> Value {
        self.pure(Op::Pack, parts, whole)
    }

    /// Reinterprets a value's bits as another type of the same width.
    pub fn bit_cast(&mut self, x: Value, to: DType) -> Value {
        self.pack(&[x], to)
    }

    /// Adds an [`Op::Extract`]. A part as wide as the whole is a bit cast.
    pub fn extract(&mut self, whole: Value, index: u8, part: DType) -> Value {
        if self.dtype(whole).bits() == part.bits() {
            return self.bit_cast(whole, part);
        }
        self.pure(Op::Extract(index), &[whole], part)
    }

    /// Adds an [`Op::XorShift`].
    pub fn xor_shift(&mut self, x: Value, mask: u64, shift: i8) -> Value {
        self.pure(Op::XorShift { mask, shift }, &[x], self.dtype(x))
    }

    /// Adds an [`Op::Assume`].
    pub fn assume(&mut self, x: Value, facts: Facts) -> Value {
        self.pure(Op::Assume(facts.into()), &[x], self.dtype(x))
    }

    /// Reserves private memory and gives its address.
    pub fn slot(&mut self, slot: Slot) -> Value {
        let id = SlotId(self.function.slots.len() as u32);
        self.function.slots.push(slot);
        let result = (DType::U64, Facts::multiple_of(DType::U64, slot.align.into()));
        self.append(self.region(), Op::SlotAddress(id), Values::new(), &[result])[0]
    }

    /// Adds an [`Op::SharedBase`]. The kernel's `shared_align` must be at least `align`.
    pub fn shared_base(&mut self, align: u32) -> Value {
        let base = self.pure(Op::SharedBase, &[], DType::U32);
        // Each block of a cluster has a window of 16 MiB.
        self.promise(base, Facts::new(0, (1 << 29) - 1, align.into()));
        base
    }

    /// Adds an [`Op::Load`] of `count` values.
    pub fn load(&mut self, space: Space, address: Value, dtype: DType, count: usize) -> Values {
        self.operation(Op::Load(space), &[address], &[dtype; 4][..count])
    }

    /// Adds an [`Op::Store`].
    pub fn store(&mut self, space: Space, address: Value, values: &[Value]) {
        let operands: Values = [address].iter().chain(values).copied().collect();
        self.operation(Op::Store(space), &operands, &[]);
    }

    /// Adds any operation that holds no region, and gives its results.
    pub fn operation(&mut self, op: Op, operands: &[Value], results: &[DType]) -> Values {
        assert!(op.regions().next().is_none(), "{op:?} needs a `begin` method");
        match (&op, results) {
            (_, &[dtype]) if op.is_pure() => smallvec![self.pure(op, operands, dtype)],
            (Op::Require(_), _) if self.facts(operands[0]).min == 1 => Values::new(),
            _ => {
                self.check(&op, operands, results);
                if op.is(Role::WgmmaWait) {
                    self.waiting_loops = self.loops.len() as u32;
                }
                let facts = |dtype| self.result_facts(&op, operands, dtype);
                let results: Vec<_> = results.iter().map(|&dtype| (dtype, facts(dtype))).collect();
                self.append(self.region(), op, operands.into(), &results)
            }
        }
    }

    /// Ends the function. Unless every path has left the body, it returns nothing.
    pub fn finish(mut self) -> Function {
        assert_eq!(self.frames.len(), 1, "a region is still open");
        self.close_region();
        self.function
    }

    fn pure(&mut self, op: Op, operands: &[Value], dtype: DType) -> Value {
        self.check(&op, operands, &[dtype]);
        if let Some(constant) = self.evaluate(&op, operands, dtype) {
            return self.constant(constant);
        }
        let mut operands = Values::from(operands);
        if let Op::Binary(op) = op
            && op.is_commutative()
            && self.operand_order(operands[0]) > self.operand_order(operands[1])
        {
            operands.swap(0, 1);
        }
        let key = (op, operands, dtype);
        if let Some(&value) = self.known.get(&key)
            && self.amending.is_none()
            && self.is_visible(value)
        {
            return value;
        }
        let (op, operands, _) = &key;
        let facts = self.result_facts(op, operands, dtype);
        if let Some(region) = self.amending {
            return self.append(region, key.0, key.1, &[(dtype, facts)])[0];
        }
        let first_new = self.function.values.len();
        let value = if let Some(only) = facts.value().filter(|_| !dtype.is_float()) {
            self.integer(dtype, only)
        } else if let Some(simpler) = self.rewrite(op, operands, dtype) {
            // Regrouping can hide a range that the first form shows.
            if simpler.index() >= first_new {
                self.promise(simpler, facts);
            }
            simpler
        } else {
            let region = self.outermost_place(operands);
            self.append(region, op.clone(), operands.clone(), &[(dtype, facts)])[0]
        };
        self.known.insert(key, value);
        value
    }

    fn evaluate(&self, op: &Op, operands: &[Value], dtype: DType) -> Option<Constant> {
        let constants = operands.iter().map(|&operand| self.function.constant(operand));
        let constants: smallvec::SmallVec<[_; 4]> = constants.collect::<Option<_>>()?;
        Constant::evaluate(op, &constants, dtype)
    }

    fn rewrite(&mut self, op: &Op, operands: &[Value], dtype: DType) -> Option<Value> {
        if self.rewrite_depth == MAX_REWRITE_DEPTH {
            return None;
        }
        self.rewrite_depth += 1;
        let simpler = match (op, operands) {
            (&Op::Unary(op), &[x]) => self.fold_unary(op, x),
            (&Op::Binary(op), &[x, y]) if dtype.is_integer() => self.fold_integer(op, x, y),
            (&Op::Binary(op), &[x, y]) if dtype.is_float() => self.fold_float(op, x, y),
            (&Op::Binary(op), &[x, y]) => self.fold_bool(op, x, y),
            (&Op::Compare(op), &[x, y]) => self.fold_compare(op, x, y),
            (Op::Select, &[condition, x, y]) => self.fold_select(condition, x, y),
            (Op::Convert, &[x]) => self.fold_convert(x, dtype),
            (Op::Pack, parts) => self.fold_pack(parts, dtype),
            (&Op::Extract(index), &[whole]) => self.fold_extract(whole, index, dtype),
            (&Op::XorShift { mask, shift }, &[x]) => self.fold_xor_shift(x, mask, shift),
            (Op::Assume(facts), &[x]) => (self.facts(x).and(**facts) == self.facts(x)).then_some(x),
            _ => None,
        };
        self.rewrite_depth -= 1;
        simpler
    }

    fn result_facts(&self, op: &Op, operands: &[Value], dtype: DType) -> Facts {
        let any = Facts::of_type(dtype);
        if !dtype.is_integer() {
            return any;
        }
        let facts = |index: usize| self.facts(operands[index]);
        let negated = || Facts::exact(BinaryOp::Sub, &Facts::exactly(0), &facts(0));
        match op {
            Op::Unary(UnaryOp::Neg) => negated().wrapped(dtype),
            Op::Unary(UnaryOp::Abs) => {
                let either = facts(0).or(negated());
                Facts::new(0, either.max, either.divisor).wrapped(dtype)
            }
            Op::Unary(UnaryOp::CountOnes | UnaryOp::LeadingZeros) => {
                Facts::new(0, dtype.bits().into(), 1)
            }
            Op::Binary(op) => Facts::exact(*op, &facts(0), &facts(1)).wrapped(dtype),
            Op::Select => facts(1).or(facts(2)),
            Op::Convert if self.dtype(operands[0]).is_integer() => facts(0).wrapped(dtype),
            Op::XorShift { mask, shift } => facts(0).xor_shift(*mask, *shift).wrapped(dtype),
            Op::Assume(promised) => facts(0).and(**promised),
            Op::Multiprocessors => Facts::new(1, 1 << 16, 1),
            Op::Ptx(instruction) => instruction.facts.map_or(any, |facts| facts.and(any)),
            _ => any,
        }
    }

    /// Commutative operands go from the least often changing to the most, with a constant last.
    fn operand_order(&self, value: Value) -> (bool, u32, Value) {
        (self.function.constant(value).is_some(), self.level(value), value)
    }

    /// The operands of the operation that gives a value, if that operation is `op`.
    fn operands_of(&self, value: Value, op: &Op) -> Option<&[Value]> {
        self.function.definition(value).filter(|it| it.op == *op).map(|it| &it.operands[..])
    }

    fn as_binary(&self, value: Value, op: BinaryOp) -> Option<(Value, Value)> {
        self.operands_of(value, &Op::Binary(op)).map(|operands| (operands[0], operands[1]))
    }

    /// Matches `x op constant` on integers.
    fn as_binary_with(&self, value: Value, op: BinaryOp) -> Option<(Value, i128)> {
        let (x, y) = self.as_binary(value, op)?;
        Some((x, self.function.integer(y)?))
    }

    fn check(&self, op: &Op, operands: &[Value], results: &[DType]) {
        if cfg!(debug_assertions) {
            let types: Vec<_> = operands.iter().map(|&operand| self.dtype(operand)).collect();
            assert!(has_types(op, &types, results), "{op:?}{types:?} -> {results:?}");
            let in_view = operands.iter().all(|&operand| self.is_visible(operand));
            assert!(in_view || self.amending.is_some(), "an operand of {op:?} is out of view");
        }
    }

    fn append(
        &mut self,
        region: RegionId,
        op: Op,
        operands: Values,
        results: &[(DType, Facts)],
    ) -> Values {
        let id = OpId(self.function.operations.len() as u32);
        let define = |&(dtype, facts)| self.define(dtype, Origin::Result(id), region, facts);
        let results: Values = results.iter().map(define).collect();
        let operation =
            Operation { op, operands, results: results.clone(), location: self.location };
        self.function.operations.push(operation);
        self.function.regions[region.index()].operations.push(id);
        results
    }

    fn region_parameter(&mut self, region: RegionId, dtype: DType) -> Value {
        let value = self.define(dtype, Origin::Parameter, region, Facts::of_type(dtype));
        self.function.regions[region.index()].parameters.push(value);
        value
    }

    fn define(&mut self, dtype: DType, origin: Origin, region: RegionId, facts: Facts) -> Value {
        self.function.values.push(ValueData { dtype, origin, region, facts });
        Value(self.function.values.len() as u32 - 1)
    }
}
