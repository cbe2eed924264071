//! Random programs give the same memory as trees, as IR, as optimised IR and as PTX.

use ferrocute_ir::{
    Arch, BinaryOp, Builder, Constant, DType, Function, Kernel, RegionId, Rematerialization, Slot,
    Space, Value,
};

use crate::generate::{Block, CELLS, LOCAL_CELLS, Program, Statement, Variable};
use crate::interpreter::interpret;
use crate::support::{Row, accept, assembler, kernel, simulate};

/// Runs the tree itself.
struct Evaluator<'a> {
    program: &'a Program,
    values: Vec<Constant>,
    /// The row and the slot.
    memory: [Vec<u64>; 2],
}

/// How many blocks are still to be left, and with what.
type Leaving = (usize, Vec<Constant>);

impl Evaluator<'_> {
    fn get(&self, variables: &[Variable]) -> Vec<Constant> {
        variables.iter().map(|&variable| self.values[variable]).collect()
    }

    fn set(&mut self, variables: &[Variable], values: &[Constant]) {
        variables.iter().zip(values).for_each(|(&variable, &value)| self.values[variable] = value);
    }

    fn block(&mut self, block: &Block, parameters: &[Constant]) -> Leaving {
        self.set(&block.parameters, parameters);
        for (statement, operands, results) in &block.statements {
            let dtype = results.first().map(|&result| self.program.types[result]);
            match self.statement(statement, self.get(operands), dtype) {
                (0, values) => self.set(results, &values),
                (levels, values) => return (levels - 1, values),
            }
        }
        (block.exit.0, self.get(&block.exit.1))
    }

    fn statement(
        &mut self,
        statement: &Statement,
        x: Vec<Constant>,
        dtype: Option<DType>,
    ) -> Leaving {
        match statement {
            Statement::Constant(constant) => (0, vec![*constant]),
            Statement::Pure(op) => (0, vec![Constant::evaluate(op, &x, dtype.unwrap()).unwrap()]),
            &Statement::Load(is_local) => {
                let cell = self.memory[usize::from(is_local)][x[0].bits() as usize];
                (0, vec![Constant::from_bits(dtype.unwrap(), cell)])
            }
            &Statement::Store(is_local) => {
                let cell = &mut self.memory[usize::from(is_local)][x[0].bits() as usize];
                *cell = *cell & !x[1].dtype().unsigned().mask() | x[1].bits();
                (0, vec![])
            }
            Statement::If(then, otherwise) => {
                self.block([otherwise, then][x[0].bits() as usize], &[])
            }
            Statement::Scope(body) => self.block(body, &[]),
            Statement::Loop(body) => {
                let mut state = (0, x);
                while state.0 == 0 {
                    state = self.block(body, &state.1);
                }
                state
            }
            Statement::For(body, _) => {
                let [start, stop, step] = [0, 1, 2].map(|i| x[i].as_integer().unwrap());
                let mut state = (0, x[3..].to_vec());
                for counter in (start..stop).step_by(step as usize) {
                    if state.0 == 0 {
                        state.1.insert(0, Constant::integer(x[0].dtype(), counter));
                        state = self.block(body, &state.1);
                    }
                }
                state
            }
        }
    }
}

fn evaluate(program: &Program, row: &[u64]) -> Vec<u64> {
    let values = vec![Constant::boolean(false); program.types.len()];
    let mut evaluator = Evaluator { program, values, memory: [row.into(), vec![0; LOCAL_CELLS]] };
    evaluator.block(&program.body, &[]);
    let [row, _] = evaluator.memory;
    row
}

/// Feeds the tree to the builder.
struct Lowering<'a> {
    program: &'a Program,
    b: Builder,
    values: Vec<Option<Value>>,
    open: Vec<RegionId>,
    bases: [(Space, Value); 2],
}

impl Lowering<'_> {
    fn get(&self, variables: &[Variable]) -> Vec<Value> {
        variables.iter().map(|&variable| self.values[variable].unwrap()).collect()
    }

    fn set(&mut self, variables: &[Variable], values: &[Value]) {
        variables.iter().zip(values).for_each(|(&variable, &x)| self.values[variable] = Some(x));
    }

    fn block(&mut self, block: &Block, parameters: &[Value]) {
        self.open.push(self.b.region());
        self.set(&block.parameters, parameters);
        for (statement, operands, results) in &block.statements {
            if self.b.is_reachable() {
                let dtype = results.first().map(|&result| self.program.types[result]);
                let values = self.statement(statement, &self.get(operands), dtype);
                self.set(results, &values);
            }
        }
        if self.b.is_reachable() {
            self.b.leave(self.open[self.open.len() - 1 - block.exit.0], &self.get(&block.exit.1));
        }
        self.open.pop();
    }

    fn address(&mut self, is_local: bool, cell: Value) -> (Space, Value) {
        let (space, base) = self.bases[usize::from(is_local)];
        let offset = self.b.binary_with(BinaryOp::Mul, cell, 8);
        (space, self.b.binary(BinaryOp::Add, base, offset))
    }

    fn statement(
        &mut self,
        statement: &Statement,
        x: &[Value],
        dtype: Option<DType>,
    ) -> Vec<Value> {
        let (body, parameters) = match statement {
            Statement::Constant(constant) => return vec![self.b.constant(*constant)],
            Statement::Pure(op) => {
                return self.b.operation(op.clone(), x, &[dtype.unwrap()]).to_vec();
            }
            &Statement::Load(is_local) => {
                let (space, address) = self.address(is_local, x[0]);
                return self.b.load(space, address, dtype.unwrap(), 1).to_vec();
            }
            &Statement::Store(is_local) => {
                let (space, address) = self.address(is_local, x[0]);
                let value = self.b.convert(x[1], self.b.dtype(x[1]).unsigned());
                self.b.store(space, address, &[value]);
                return vec![];
            }
            Statement::If(then, otherwise) => {
                self.b.begin_if(x[0]);
                self.block(then, &[]);
                self.b.begin_else();
                (otherwise, Default::default())
            }
            Statement::Scope(body) => {
                self.b.begin_scope();
                (body, Default::default())
            }
            Statement::Loop(body) => (body, self.b.begin_loop(x).1),
            Statement::For(body, unroll) => {
                (body, self.b.begin_for([x[0], x[1], x[2]], &x[3..], *unroll).1)
            }
        };
        self.block(body, &parameters);
        self.b.end().to_vec()
    }
}

/// The program as the builder leaves it, after the passes, and with all that can be rematerialized.
fn kernels(program: &Program, seed: u64) -> [Kernel; 3] {
    let mut b = Builder::new();
    let row = Row::new(&mut b, CELLS).address(&mut b, 0);
    let slot = b.slot(Slot { bytes: 8 * LOCAL_CELLS as u32, align: 8 });
    for cell in 0..LOCAL_CELLS as i128 {
        let (address, zero) =
            (b.binary_with(BinaryOp::Add, slot, 8 * cell), b.integer(DType::U64, 0));
        b.store(Space::Local, address, &[zero]);
    }
    let (values, bases) =
        (vec![None; program.types.len()], [(Space::Global, row), (Space::Local, slot)]);
    let mut lowering = Lowering { program, b, values, open: Vec::new(), bases };
    lowering.block(&program.body, &[]);
    let plain = kernel(&format!("plain{seed}"), lowering.b);
    let function = plain.function.clone().optimized().unwrap();
    let optimized = Kernel { name: format!("optimized{seed}"), function, ..plain.clone() };
    let placed = optimized.placed(Rematerialization::Everywhere);
    [plain, optimized, Kernel { name: format!("placed{seed}"), ..placed }]
}

/// The first `count` seeds, or as many as `FERROCUTE_TEST_PROGRAMS` says.
fn seeds(count: u64) -> std::ops::Range<u64> {
    0..std::env::var("FERROCUTE_TEST_PROGRAMS").map_or(count, |count| count.parse().unwrap())
}

fn compare(name: &str, function: &Function, row: &[u64], actual: &[u64], expected: &[u64]) {
    if let Some(cell) = (0..CELLS).find(|&cell| actual[cell] != expected[cell]) {
        let (actual, expected) = (actual[cell], expected[cell]);
        panic!("{name}: cell {cell} is {actual:#x}, not {expected:#x}, from {row:x?}\n{function}");
    }
}

#[test]
fn the_builder_and_the_passes_keep_the_meaning() {
    for seed in seeds(300) {
        let (program, mut random) = (Program::new(seed), fastrand::Rng::with_seed(seed));
        let kernels = kernels(&program, seed);
        for row in (0..6).map(|_| program.row(&mut random)) {
            let expected = evaluate(&program, &row);
            for Kernel { name, function, .. } in &kernels {
                let actual = interpret(function, &row)
                    .unwrap_or_else(|error| panic!("{name}: {error}, from {row:x?}\n{function}"));
                compare(name, function, &row, &actual, &expected);
            }
        }
    }
}

#[test]
fn ptxas_accepts_random_programs() {
    let Some(assembler) = assembler() else { return };
    let kernels: Vec<_> = (0..20).flat_map(|seed| kernels(&Program::new(seed), seed)).collect();
    accept(&assembler, &kernels, Arch::Sm80);
}

#[test]
fn the_emitter_keeps_the_meaning() {
    for seed in seeds(200) {
        let (program, mut random) = (Program::new(seed), fastrand::Rng::with_seed(seed));
        let rows: Vec<_> = (0..16).map(|_| program.row(&mut random)).collect();
        let expected: Vec<_> = rows.iter().map(|row| evaluate(&program, row)).collect();
        for kernel in kernels(&program, seed) {
            for (i, actual) in simulate(&kernel, Arch::Sm80, &rows).iter().enumerate() {
                compare(&kernel.name, &kernel.function, &rows[i], actual, &expected[i]);
            }
        }
    }
}
