//! Seeded random integer programs with nested control flow, as trees that nothing simplifies.

use fastrand::Rng;
use ferrocute_ir::DType::*;
use ferrocute_ir::{BinaryOp, CompareOp, Constant, DType, Facts, Op, UnaryOp, Unroll};

use crate::operations::{Case, cases};
use crate::support::edges;

/// The cells of a row: the inputs, and then those that are stored to.
pub const CELLS: usize = 64;
/// The cells of the one slot, which starts as zeros.
pub const LOCAL_CELLS: usize = 4;
const INPUTS: usize = 6;
const MAX_DEPTH: usize = 4;

/// An index into [`Program::types`].
pub type Variable = usize;

#[derive(Debug)]
pub enum Statement {
    Constant(Constant),
    Pure(Op),
    /// The first operand is the cell. True for the slot, and false for the row.
    Load(bool),
    Store(bool),
    If(Block, Block),
    For(Block, Unroll),
    Loop(Block),
    Scope(Block),
}

#[derive(Debug)]
pub struct Block {
    pub parameters: Vec<Variable>,
    /// Each with its operands and results.
    pub statements: Vec<(Statement, Vec<Variable>, Vec<Variable>)>,
    /// How many blocks besides this one are left, and with what.
    pub exit: (usize, Vec<Variable>),
}

pub struct Program {
    pub types: Vec<DType>,
    /// What the first cells of a row must hold.
    pub inputs: Vec<(DType, Facts)>,
    pub body: Block,
}

struct Generator {
    random: Rng,
    /// The types that most values have, so that operations build on each other.
    favourites: [DType; 3],
    cases: Vec<Case>,
    types: Vec<DType>,
    visible: Vec<Variable>,
    /// For each open block, the types with which it is left.
    open: Vec<Vec<DType>>,
    statements: Vec<(Statement, Vec<Variable>, Vec<Variable>)>,
}

impl Program {
    /// An even seed gives index arithmetic in loops, and an odd one every kind of control flow.
    pub fn new(seed: u64) -> Program {
        let mut random = Rng::with_seed(seed);
        let main = random.choice([I8, U8, I16, U16, I32, I32, I32, U32, I64, I64, U64]).unwrap();
        let other = random.choice([I8, U16, I32, U32, I64, U64]).unwrap();
        let mut cases = cases(ferrocute_ir::Arch::Sm80);
        let is_integral = |&dtype: &DType| dtype.is_integer() || dtype == Bool;
        cases.retain(|case| case.operands.iter().chain([&case.result]).all(is_integral));
        let mut g = Generator {
            random,
            favourites: [main, main, other],
            cases,
            types: Vec::new(),
            visible: Vec::new(),
            open: vec![Vec::new()],
            statements: Vec::new(),
        };
        let inputs = (0..INPUTS).map(|cell| g.input(cell)).collect();
        if seed.is_multiple_of(2) {
            g.formulas(INPUTS..CELLS);
        } else {
            g.fill(24);
            for cell in CELLS - 24..CELLS {
                let value = g.any();
                g.store(cell, value);
            }
        }
        let body = Block { parameters: vec![], statements: g.statements, exit: (0, vec![]) };
        Program { types: g.types, inputs, body }
    }

    /// A row whose inputs keep their promises.
    pub fn row(&self, random: &mut Rng) -> Vec<u64> {
        let mut row: Vec<_> = (0..CELLS).map(|_| random.u64(..)).collect();
        for (cell, &(dtype, facts)) in row.iter_mut().zip(&self.inputs) {
            let step = i128::from(facts.divisor.max(1));
            let edge = random.choice(edges(dtype)).unwrap().as_integer().unwrap();
            let any = random.i128(facts.min..=facts.max);
            let number = random.choice([facts.min, facts.max, edge, any, any]).unwrap();
            *cell = (number.clamp(facts.min, facts.max) / step * step) as u64;
        }
        row
    }
}

impl Generator {
    fn define(&mut self, types: &[DType]) -> Vec<Variable> {
        let variables = self.types.len()..self.types.len() + types.len();
        self.types.extend(types);
        self.visible.extend(variables.clone());
        variables.collect()
    }

    fn add(&mut self, statement: Statement, operands: Vec<Variable>, types: &[DType]) -> Variable {
        let results = self.define(types);
        self.statements.push((statement, operands, results));
        self.types.len() - 1
    }

    fn constant(&mut self, dtype: DType, number: i128) -> Variable {
        let constant =
            self.add(Statement::Constant(Constant::integer(dtype, number)), vec![], &[dtype]);
        self.visible.pop();
        constant
    }

    fn pure(&mut self, op: Op, operands: &[Variable], dtype: DType) -> Variable {
        self.add(Statement::Pure(op), operands.into(), &[dtype])
    }

    fn with(&mut self, op: BinaryOp, x: Variable, y: i128) -> Variable {
        let y = self.constant(self.types[x], y);
        self.pure(Op::Binary(op), &[x, y], self.types[x])
    }

    fn favourite(&mut self) -> DType {
        self.random.choice(self.favourites).unwrap()
    }

    fn input(&mut self, cell: usize) -> (DType, Facts) {
        let dtype = self.favourite();
        let (min, max) = dtype.range();
        let low = self.random.choice([0, 0, 0, -100, min]).unwrap().max(min);
        let high = self.random.choice([7, 31, 127, 4095, (1 << 31) - 1, max / 2, max]).unwrap();
        let divisor = self.random.choice([1, 1, 1, 2, 3, 8, 16, 24]).unwrap();
        let facts = Facts::new(low, high.min(max), divisor);
        let cell = self.constant(U64, cell as i128);
        let loaded = self.add(Statement::Load(false), vec![cell], &[dtype]);
        self.visible.pop();
        self.pure(Op::Assume(facts.into()), &[loaded], dtype);
        (dtype, facts)
    }

    /// One of some variables, most often a recent one.
    fn among(&mut self, variables: &[Variable]) -> Option<Variable> {
        let reach = self.random.choice([2, 6, usize::MAX]).unwrap().min(variables.len());
        self.random.choice(&variables[variables.len() - reach..]).copied()
    }

    fn any(&mut self) -> Variable {
        self.among(&self.visible.clone()).unwrap()
    }

    fn number(&mut self, dtype: DType) -> Variable {
        let edge = self.random.choice(edges(dtype)).unwrap().as_integer().unwrap();
        let (small, power) = (self.random.i128(-3..13), 1 << self.random.u32(0..9));
        let number = self.random.choice([edge, small, small, power, power, power - 1, 3 * power]);
        self.constant(dtype, number.unwrap())
    }

    fn operand(&mut self, dtype: DType) -> Variable {
        let mut fitting = self.visible.clone();
        fitting.retain(|&variable| self.types[variable] == dtype);
        match self.among(&fitting) {
            _ if self.random.u8(..10) == 0 => self.number(dtype),
            Some(variable) if dtype != Bool || self.random.bool() => variable,
            _ if dtype == Bool => {
                let (dtype, ops) =
                    (self.favourite(), [CompareOp::Lt, CompareOp::Le, CompareOp::Ne]);
                let (op, operands) = (self.random.choice(ops).unwrap(), self.pair(dtype));
                self.pure(Op::Compare(op), &operands, Bool)
            }
            _ => {
                let source = self.visible[self.random.usize(..INPUTS)];
                self.pure(Op::Convert, &[source], dtype)
            }
        }
    }

    fn operands(&mut self, types: &[DType]) -> Vec<Variable> {
        types.iter().map(|&dtype| self.operand(dtype)).collect()
    }

    fn pair(&mut self, dtype: DType) -> [Variable; 2] {
        [
            self.operand(dtype),
            if self.random.bool() { self.number(dtype) } else { self.operand(dtype) },
        ]
    }

    fn arithmetic(&mut self) {
        use BinaryOp::*;
        let dtype = self.favourite();
        let ops = [Add, Add, Add, Add, Sub, Mul, Mul, Div, Rem, And, Or, Xor, Shl, Shr, Min, Max];
        let op = self.random.choice(ops).unwrap();
        let [x, mut y] = self.pair(dtype);
        if matches!(op, Div | Rem) {
            let zero = self.constant(dtype, 0);
            let is_zero = self.pure(Op::Compare(CompareOp::Eq), &[y, zero], Bool);
            let other = self.constant(dtype, 6);
            y = match self.random.bool() {
                true => self.pure(Op::Select, &[is_zero, other, y], dtype),
                false => self.with(Max, y, 1),
            };
        }
        self.pure(Op::Binary(op), &[x, y], dtype);
    }

    fn any_case(&mut self) {
        let dtype = if self.random.u8(..5) == 0 { Bool } else { self.favourite() };
        let fitting = self.cases.iter().filter(|case| {
            !matches!(case.op, Op::Binary(BinaryOp::Div | BinaryOp::Rem))
                && (case.result == dtype || case.operands[0] == dtype)
        });
        let case = self.random.choice(fitting.collect::<Vec<_>>()).unwrap().clone();
        let operands = self.operands(&case.operands);
        self.pure(case.op, &operands, case.result);
    }

    fn access(&mut self) {
        let is_local = self.random.u8(..3) == 0;
        let cell = if is_local && self.random.u8(..8) == 0 {
            let index = self.operand(U64);
            self.with(BinaryOp::And, index, LOCAL_CELLS as i128 - 1)
        } else {
            let cell =
                self.random.usize(if is_local { 0..LOCAL_CELLS } else { INPUTS..CELLS - 24 });
            self.constant(U64, cell as i128)
        };
        let dtype = self.favourite();
        if self.random.u8(..3) == 0 {
            self.add(Statement::Load(is_local), vec![cell], &[dtype]);
        } else {
            let value = self.operand(dtype);
            self.add(Statement::Store(is_local), vec![cell, value], &[]);
        }
    }

    fn store(&mut self, cell: usize, value: Variable) {
        let cell = self.constant(U64, cell as i128);
        self.add(Statement::Store(false), vec![cell, value], &[]);
    }

    /// A tree of the arithmetic that layouts give, which the builder has the most rules for.
    fn formula(&mut self, dtype: DType, depth: u32, leaves: &[Variable]) -> Variable {
        use BinaryOp::*;
        if depth == 0 {
            let leaf = *self.random.choice(leaves).unwrap();
            let is_other = self.types[leaf] != dtype;
            return if is_other { self.pure(Op::Convert, &[leaf], dtype) } else { leaf };
        }
        let (choice, other) = (self.random.u8(..20), self.favourite());
        let x = self.formula(if choice >= 17 { other } else { dtype }, depth - 1, leaves);
        let power = 1 << self.random.u32(0..6);
        let factor = self.random.choice([power, power, power, 3, 6, 24]).unwrap();
        let second = |g: &mut Self, dtype| match g.random.u32(..=depth) {
            0 => g.number(dtype),
            depth => g.formula(dtype, depth - 1, leaves),
        };
        match choice {
            0..7 => {
                let op = self.random.choice([Add, Add, Add, Add, Add, Sub, Mul, Xor, Or, And, Min]);
                let y = second(self, dtype);
                self.pure(Op::Binary(op.unwrap()), &[x, y], dtype)
            }
            7..9 => {
                let term = self.random.i128(-2..6) * factor;
                self.with(Add, x, term)
            }
            9..11 => self.with(Mul, x, factor),
            11..13 => {
                let op = self.random.choice([Div, Rem]).unwrap();
                self.with(op, x, factor)
            }
            13 | 14 => self.with(Shr, x, power.ilog2().into()),
            15 => self.with(And, x, factor - 1),
            16 => {
                let swizzles = [(0x38, 3), (0x70, 3), (0x0c, 2), (0x03, -4)];
                let (mask, shift) = self.random.choice(swizzles).unwrap();
                self.pure(Op::XorShift { mask, shift }, &[x], dtype)
            }
            17 => {
                let op = self.random.choice([CompareOp::Lt, CompareOp::Le, CompareOp::Eq]).unwrap();
                let mut sides = [x, second(self, other)];
                self.random.shuffle(&mut sides);
                let holds = self.pure(Op::Compare(op), &sides, Bool);
                let arms = [second(self, dtype), second(self, dtype)];
                self.pure(Op::Select, &[holds, arms[0], arms[1]], dtype)
            }
            _ if other == dtype => x,
            _ => self.pure(Op::Convert, &[x], dtype),
        }
    }

    /// Stores a formula in each cell, some of them here and the rest in a loop.
    fn formulas(&mut self, cells: std::ops::Range<usize>) {
        let leaves = self.visible.clone();
        let middle = cells.end.min(cells.start + 20);
        for cell in cells.start..middle {
            let (dtype, depth) = (self.favourite(), self.random.u32(2..5));
            let value = self.formula(dtype, depth, &leaves);
            self.store(cell, value);
        }
        self.visible = leaves;
        if middle < cells.end {
            let (dtype, step) = (self.favourite(), self.random.choice([1, 3, 8]).unwrap());
            let bounds = [0, 2 * step, step].map(|bound| self.constant(dtype, bound));
            let outer = std::mem::take(&mut self.statements);
            let parameters = self.define(&[dtype]);
            // The counter is as likely a leaf as two inputs.
            self.visible.extend(&parameters);
            self.formulas(middle..cells.end);
            let statements = std::mem::replace(&mut self.statements, outer);
            let body = Block { parameters, statements, exit: (0, vec![]) };
            self.add(Statement::For(body, Unroll::Auto), bounds.into(), &[]);
        }
    }

    /// An `If` whose arms are a load or two at most, and which gives what they load.
    fn guarded_loads(&mut self) {
        let (condition, dtype) = (self.operand(Bool), self.favourite());
        let (outside, visible) = (self.operands(&[dtype; 2]), self.visible.len());
        let [then, otherwise] = [(); 2].map(|()| {
            let (outer, mut choices) = (std::mem::take(&mut self.statements), outside.clone());
            for _ in 0..self.random.usize(..3) {
                let cell = self.random.i128(0..CELLS as i128);
                let cell = self.constant(U64, cell);
                choices.extend([self.add(Statement::Load(false), vec![cell], &[dtype]); 2]);
            }
            let values = [(); 2].map(|()| *self.random.choice(&choices).unwrap());
            let statements = std::mem::replace(&mut self.statements, outer);
            Block { parameters: vec![], statements, exit: (0, values.into()) }
        });
        self.visible.truncate(visible);
        self.add(Statement::If(then, otherwise), vec![condition], &[dtype; 2]);
    }

    fn fill(&mut self, most: usize) {
        for _ in 0..self.random.usize(..=most) {
            match self.random.u8(..20) {
                0 => self.guarded_loads(),
                1..9 => self.arithmetic(),
                9..12 => self.any_case(),
                12 => {
                    let [from, to] = [self.favourite(), self.favourite()];
                    let x = self.operand(from);
                    self.pure(
                        if from == to { Op::Unary(UnaryOp::Neg) } else { Op::Convert },
                        &[x],
                        to,
                    );
                }
                13..17 => self.access(),
                _ if self.open.len() <= MAX_DEPTH => self.control(),
                _ => {}
            }
        }
    }

    /// A block that is left with `types`, or leaves one around it. `start` may begin it.
    fn block(
        &mut self,
        parameters: &[DType],
        types: &[DType],
        start: impl FnOnce(&mut Self, &[Variable]),
    ) -> Block {
        let (outer, visible) = (std::mem::take(&mut self.statements), self.visible.len());
        self.open.push(types.into());
        let parameters = self.define(parameters);
        start(self, &parameters);
        let most = self.random.choice([0, 2, 2, 10]).unwrap();
        self.fill(most);
        let levels =
            if self.random.u8(..8) == 0 { self.random.usize(..self.open.len()) } else { 0 };
        let exit = (levels, self.operands(&self.open[self.open.len() - 1 - levels].clone()));
        self.open.pop();
        self.visible.truncate(visible);
        Block { parameters, statements: std::mem::replace(&mut self.statements, outer), exit }
    }

    fn control(&mut self) {
        let mut types: Vec<_> = (0..self.random.usize(..4)).map(|_| self.favourite()).collect();
        types.extend((self.random.u8(..4) == 0).then_some(Bool));
        match self.random.u8(..8) {
            0..4 => {
                let condition = self.operand(Bool);
                let [then, otherwise] = [(); 2].map(|()| self.block(&[], &types, |_, _| {}));
                self.add(Statement::If(then, otherwise), vec![condition], &types);
            }
            4..7 => {
                let dtype = self.favourite();
                let is_static = self.random.bool();
                let [start, stop] = [(3, self.random.i128(0..2)), (7, self.random.i128(0..6))].map(
                    |(mask, fixed)| match self.operand(dtype) {
                        _ if is_static || self.random.bool() => self.constant(dtype, fixed),
                        x => self.with(BinaryOp::And, x, mask),
                    },
                );
                let step = self.random.i128(1..4);
                let mut operands = vec![start, stop, self.constant(dtype, step)];
                operands.extend(self.operands(&types));
                let body = self.block(&[&[dtype], &types[..]].concat(), &types, |_, _| {});
                let unrolls =
                    [Unroll::Auto, Unroll::Never, Unroll::By(2), Unroll::By(3), Unroll::Full];
                let unroll = unrolls[self.random.usize(..if is_static { 5 } else { 4 })];
                self.add(Statement::For(body, unroll), operands, &types);
            }
            _ => {
                let body = self.block(&[], &types, |g, _| {
                    if g.random.bool() {
                        g.endless_loop(&types);
                    }
                });
                self.add(Statement::Scope(body), vec![], &types);
            }
        }
    }

    /// A loop that carries `types` and a count, and leaves the block around it after three turns.
    fn endless_loop(&mut self, types: &[DType]) {
        let mut initial = self.operands(types);
        initial.push(self.constant(U8, 0));
        let carried = [types, &[U8]].concat();
        let mut next = 0;
        let mut body = self.block(&carried, &carried, |g, parameters| {
            let (count, limit) = (parameters[types.len()], g.constant(U8, 3));
            let is_done = g.pure(Op::Compare(CompareOp::Le), &[limit, count], Bool);
            let arm = |exit| Block { parameters: vec![], statements: vec![], exit };
            let arms = Statement::If(arm((2, parameters[..types.len()].into())), arm((0, vec![])));
            g.add(arms, vec![is_done], &[]);
            next = g.with(BinaryOp::Add, count, 1);
        });
        body.count_with(0, next);
        self.add(Statement::Loop(body), initial, &[]);
    }
}

impl Block {
    /// Makes `next` the last value of each exit to the block that is `levels` above this one.
    fn count_with(&mut self, levels: usize, next: Variable) {
        if self.exit.0 == levels {
            *self.exit.1.last_mut().unwrap() = next;
        }
        for (statement, ..) in &mut self.statements {
            match statement {
                Statement::If(then, otherwise) => {
                    then.count_with(levels + 1, next);
                    otherwise.count_with(levels + 1, next);
                }
                Statement::For(body, _) | Statement::Loop(body) | Statement::Scope(body) => {
                    body.count_with(levels + 1, next);
                }
                _ => {}
            }
        }
    }
}
