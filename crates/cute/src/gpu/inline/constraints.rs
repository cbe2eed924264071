//! Inline PTX in LLVM's form, where a letter gives each value's register.

use ferrocute_ir::DType;

use super::{InlinePtx, Value};
use crate::isa::PtxType;
use crate::{Elements, Number, Scalar, ensure, promotion, refuse};

impl PtxType {
    /// The integer that holds it in a register of a type. It must fit, and a float must fill it.
    fn carrier(self, register: DType, letter: &str) -> DType {
        let is_integer = self.lanes.is_none() && !self.dtype.is_float();
        let carrier = match self.bits() {
            _ if is_integer => Some(self.dtype).filter(|_| self.bits() <= register.bits() as usize),
            8 => Some(DType::U8),
            bits => Some(register).filter(|it| it.bits() as usize == bits),
        };
        let is_exact = ["b", "f", "d"].contains(&letter);
        let is_like =
            |it: &DType| (it.is_integer(), it.bits()) == (register.is_integer(), register.bits());
        carrier.filter(|it| !is_exact || is_like(it)).unwrap_or_else(|| {
            refuse!(Type, "{self} does not fit the constraint `{letter}` of inline PTX";
                "`b` is a predicate, `h` has 16 bits, `r` and `f` 32, and `l` and `d` 64")
        })
    }
}

fn register(letter: &str) -> DType {
    match letter {
        "b" => DType::Bool,
        "c" | "h" => DType::U16,
        "r" | "f" => DType::U32,
        "l" | "d" | "N" => DType::U64,
        _ => refuse!(Unsupported, "the constraint `{letter}` of inline PTX is not supported";
            "use b, h, r, l, f, d or n, with `=` before a result's, or a result's number"),
    }
}

fn into_register(value: Elements, letter: &str) -> Scalar {
    let register = register(letter);
    match value {
        // An extent has 64 bits only because 32 are not proved to be enough.
        Elements::All(index @ Number::Int(_)) if letter == "r" => index.to(register),
        Elements::All(Number::Float(float)) if letter == "d" => Scalar::new(DType::F64, float),
        _ => {
            let dtype = PtxType::of(value).carrier(register, letter);
            let Elements::All(bits) = (PtxType { dtype, lanes: None }).bit_cast(value) else {
                unreachable!("a type with no lanes gives a number")
            };
            promotion::scalar(bits).to(register)
        }
    }
}

fn out_of_register(bits: Scalar, kind: PtxType, letter: &str) -> Elements {
    match kind.carrier(register(letter), letter) {
        DType::Bool if bits.dtype() != DType::Bool => (bits & 1).to(DType::Bool).into(),
        carrier => kind.bit_cast(bits.to(carrier).into()),
    }
}

impl InlinePtx {
    /// Emits it with LLVM's constraints, such as `"=f,l,n"`: one for each result, and then one for
    /// each operand. A narrower integer is extended into its register, and cut out of it.
    pub fn emit_constrained(
        mut self,
        constraints: &str,
        results: &[PtxType],
        operands: &[Elements],
    ) -> Vec<Elements> {
        ensure!(self.values.is_empty(), Value, "constraints describe all values of inline PTX");
        let all = || constraints.split(',').map(str::trim).filter(|it| !it.is_empty());
        self.has_side_effects |= all().any(|it| it.starts_with('~'));
        let letters: Vec<_> = all().filter(|it| !it.starts_with('~')).collect();
        let outputs: Vec<_> = letters.iter().map_while(|it| it.strip_prefix('=')).collect();
        let outputs: Vec<_> = outputs.iter().map(|it| it.trim_start_matches('&')).collect();
        let inputs = &letters[outputs.len()..];
        for &letter in inputs.iter().filter(|it| it.starts_with(['+', '='])) {
            register(letter);
        }
        ensure!(
            (outputs.len(), inputs.len()) == (results.len(), operands.len()),
            Value,
            "the constraints {constraints:?} are for {} results and {} operands, and inline PTX \
             has {} and {}",
            outputs.len(),
            inputs.len(),
            results.len(),
            operands.len()
        );

        for letter in &outputs {
            self = self.result(register(letter));
        }
        for (&letter, &operand) in inputs.iter().zip(operands) {
            self = match (letter, letter.parse::<usize>(), operand) {
                ("n" | "i", _, Elements::All(number)) => self.constant(promotion::scalar(number)),
                (_, Ok(tied), _) => {
                    let is_free = matches!(self.values.get(tied), Some(Value::Result(_)));
                    ensure!(is_free, Value, "the constraint `{tied}` names no result of its own");
                    self.values[tied] = Value::Updated(into_register(operand, outputs[tied]));
                    self.with(Value::Alias(tied))
                }
                _ => self.operand(into_register(operand, letter)),
            };
        }
        let registers = self.emit().into_iter().zip(results).zip(outputs);
        registers.map(|((bits, &kind), letter)| out_of_register(bits, kind, letter)).collect()
    }

    /// Emits it with each value in the register of its own type: the results, then the operands.
    /// With a `guard`, it must be one instruction, whose results are undefined where that fails.
    pub fn emit_typed(
        mut self,
        results: &[PtxType],
        operands: &[Elements],
        guard: Option<crate::Pred>,
    ) -> Vec<Elements> {
        let mut operands = operands.to_vec();
        if let Some(guard) = guard {
            ensure!(self.text.is_single(), Unsupported, "a predicate guards one instruction only";
                "put inline PTX of several under an `if`");
            self.text = self.text.guarded(results.len() + operands.len());
            operands.push(Scalar::from(guard).into());
        }
        let letter = |kind: PtxType| match kind.bits() {
            1 => "b",
            2..=16 => "h",
            17..=32 => "r",
            _ => "l",
        };
        let outputs = results.iter().map(|&kind| format!("={},", letter(kind)));
        let inputs = operands.iter().map(|&operand| match operand {
            Elements::All(Number::Integer(_) | Number::Float(_)) => "n,".to_owned(),
            _ => format!("{},", letter(PtxType::of(operand))),
        });
        self.emit_constrained(&outputs.chain(inputs).collect::<String>(), results, &operands)
    }
}
