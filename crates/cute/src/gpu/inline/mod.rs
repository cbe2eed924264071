//! PTX that a kernel's author writes.

mod constraints;
mod text;

use ferrocute_ir::{Arch, Constant, DType, Instruction};

use self::text::Text;
use super::instruction;
use crate::{Int, Scalar, ensure, refuse};

/// The text may use any instruction up to this version, which CUDA 12.8 brought.
const VERSION: (u8, u8) = (8, 7);
const MAX_VALUES: usize = 1024;

/// What a placeholder stands for.
#[derive(Clone, Copy, Debug)]
enum Value {
    Result(DType),
    Updated(Scalar),
    Operand(Scalar),
    Immediate(Constant),
    /// Another name for the register of an earlier placeholder.
    Alias(usize),
}

/// Inline PTX. `$0`, `$1` and so on stand for the values in the order that they are added.
///
/// A `bool` is in a predicate, and any other value in an untyped register of its width, at least 16
/// bits. A mistake in the text is reported at the line that emits it.
///
/// ```
/// use ferrocute_cute::{DType, Scalar, gpu::InlinePtx};
///
/// fn halves(pair: Scalar) -> Vec<Scalar> {
///     let ptx = InlinePtx::new("mov.b32 {$0, $1}, $2;").pure();
///     ptx.result(DType::F16).result(DType::F16).operand(pair).emit()
/// }
/// ```
#[derive(Clone, Debug)]
#[must_use = "inline PTX does nothing until it is emitted"]
pub struct InlinePtx {
    text: Text,
    values: Vec<Value>,
    has_side_effects: bool,
}

impl InlinePtx {
    /// Statements that run where they stand, even if their results are not used.
    pub fn new(text: &str) -> Self {
        InlinePtx { text: Text::new(text), values: Vec::new(), has_side_effects: true }
    }

    /// Lets it be dropped if its results are unused, and moved or merged if it only computes.
    pub fn pure(self) -> Self {
        InlinePtx { has_side_effects: false, ..self }
    }

    /// Adds a register that it writes.
    pub fn result(self, dtype: DType) -> Self {
        self.with(Value::Result(dtype))
    }

    /// Adds a register that it reads and writes. That is a result too.
    pub fn updated(self, initial: impl Into<Scalar>) -> Self {
        self.with(Value::Updated(initial.into()))
    }

    /// Adds a register that it reads. A pointer's is its [`address`](crate::Pointer::address).
    pub fn operand(self, value: impl Into<Scalar>) -> Self {
        self.with(Value::Operand(value.into()))
    }

    /// Adds a static integer, which is written into the text.
    pub fn immediate(self, value: impl Into<Int>) -> Self {
        self.constant(value.into().to(DType::I64))
    }

    fn constant(self, value: Scalar) -> Self {
        let Some(constant) = value.as_constant() else {
            refuse!(Value, "`${}` of inline PTX must be a constant, and is known only at run time",
                self.values.len(); "pass it in a register, or unroll the loop that it comes from")
        };
        self.with(Value::Immediate(constant))
    }

    fn with(mut self, value: Value) -> Self {
        ensure!(
            self.values.len() < MAX_VALUES,
            Limit,
            "inline PTX has at most {MAX_VALUES} values"
        );
        self.values.push(value);
        self
    }

    /// Adds it to the kernel, and gives its results in order.
    pub fn emit(self) -> Vec<Scalar> {
        // An `Instruction` numbers the updated registers, the other results, what the updated ones
        // start as, and then the operands.
        let values = || self.values.iter().copied().enumerate();
        let (mut outputs, mut written, mut inputs) = (Vec::new(), Vec::new(), Vec::new());
        for (index, value) in values() {
            match value {
                Value::Updated(initial) => {
                    outputs.push((index, initial.dtype()));
                    inputs.push(initial);
                }
                Value::Result(dtype) => written.push((index, dtype)),
                _ => {}
            }
        }
        let updated = outputs.len();
        outputs.extend(written);
        let output = |index: usize| outputs.iter().position(|it| it.0 == index);
        let mut names: Vec<String> = Vec::new();
        for (index, value) in values() {
            names.push(match value {
                Value::Immediate(constant) => literal(constant),
                Value::Alias(earlier) => names[earlier].clone(),
                Value::Operand(operand) => {
                    inputs.push(operand);
                    format!("${}", outputs.len() + inputs.len() - 1)
                }
                _ => format!("${}", output(index).expect("it is a result")),
            });
        }

        let effect = self.text.effect(self.has_side_effects || outputs.is_empty());
        let ptx = Instruction::new(self.text.filled(&names), effect).since(Arch::Sm80, VERSION);
        let ptx = Instruction { name: "inline PTX".into(), updated, ..ptx };
        let results = instruction(ptx, &inputs, &Vec::from_iter(outputs.iter().map(|it| it.1)));
        (0..names.len()).filter_map(output).map(|position| results[position]).collect()
    }
}

fn literal(constant: Constant) -> String {
    match (constant.as_integer(), constant.dtype()) {
        (Some(integer), _) => integer.to_string(),
        (_, DType::F32) => format!("0f{:08X}", constant.bits()),
        (_, DType::F64) => format!("0d{:016X}", constant.bits()),
        _ => format!("{:#x}", constant.bits()),
    }
}
