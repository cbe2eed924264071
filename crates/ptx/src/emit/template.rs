//! Writes the instructions that the IR carries as text, with registers for their placeholders.

use std::fmt::Write;

use ferrocute_ir::{Code, Ptx, Use, Value};

use super::emitter::Emitter;
use super::operand::Operand;

/// The instructions with an operand that must be an immediate, or is costly as a register. Each
/// takes an immediate for any of its 32-bit integer operands.
const WANT_IMMEDIATES: &[&str] = &[
    "applypriority",
    "bar.",
    "barrier.",
    "cp.async",
    "discard",
    "fence.",
    "lop3",
    "mma.sp",
    "pmevent",
    "setmaxnreg",
    "tensormap",
    "wgmma",
];

/// Whether a template is one instruction with no guard, which threads can skip one by one.
pub fn is_predicable(text: &str) -> bool {
    let opcode = text.split_whitespace().next().unwrap_or_default();
    opcode.starts_with(|c: char| c.is_ascii_lowercase())
        && !text.contains([';', '/'])
        && !opcode.ends_with(':')
        && !opcode.starts_with("bar")
        && !opcode.split('.').any(|part| matches!(part, "sync" | "aligned"))
}

/// Whether an integer constant that follows this text has to be written as a number. Anywhere else
/// a register is always accepted, and the assembler propagates the constant.
fn wants_immediate(before: &str) -> bool {
    let statement = before.rsplit(';').next().unwrap_or(before);
    let statement = statement.trim_start_matches(|c: char| c.is_whitespace() || "{}".contains(c));
    if statement.trim_end().ends_with(['+', '-']) {
        return true;
    }
    let is_nested = statement.rfind(['{', '[']) > statement.rfind(['}', ']']);
    let mut words = statement.split_whitespace();
    let opcode = words.find(|word| !word.starts_with('@') && !word.ends_with(':'));
    !is_nested && opcode.is_some_and(|opcode| WANT_IMMEDIATES.iter().any(|x| opcode.starts_with(x)))
}

impl Emitter<'_> {
    pub fn template(&mut self, instruction: &Ptx, results: &[Value], operands: &[Value]) {
        self.require_one_of(&instruction.name, &[instruction.arch], instruction.version);
        for &feature in &instruction.properties.features {
            self.require(&instruction.name, feature, instruction.version);
        }
        self.start_updates(&results[..instruction.updated], operands);
        let source = instruction.text.trim();
        let mut text = String::with_capacity(if self.silent { 0 } else { source.len() * 2 });
        let mut rest = source;
        while let Some((mut before, after)) = rest.split_once('$') {
            let position = source.len() - after.len() - 1;
            let digits = after.bytes().take_while(u8::is_ascii_digit).count();
            let index = after[..digits].parse::<usize>().unwrap_or(usize::MAX);
            rest = &after[digits..];
            let mut put = |silent: bool, before: &str, piece: &dyn std::fmt::Display| {
                if !silent {
                    text.push_str(before);
                    _ = write!(text, "{piece}");
                }
            };
            if let Some(after) = after.strip_prefix('$') {
                rest = after;
                put(self.silent, before, &'$');
            } else if let Some(&result) = results.get(index) {
                put(self.silent, before, &self.destination(result));
            } else if let Some(&value) = operands.get(index - results.len()) {
                if before.ends_with('[') && rest.starts_with(']') {
                    (before, rest) = (&before[..before.len() - 1], &rest[1..]);
                    put(self.silent, before, &self.address(value));
                } else {
                    put(self.silent, before, &self.argument(value, &source[..position]));
                }
            } else {
                let (name, count) = (&instruction.name, results.len() + operands.len());
                let placeholder = &after[..digits];
                let message = format!(
                    "`${placeholder}` in the PTX of {name} names none of its {count} results and \
                     operands; write `$$` for a dollar sign"
                );
                return self.fail(Code::Value, message);
            }
        }
        if !self.silent {
            let is_complete = source.ends_with(';') || source.starts_with('{');
            let end = if is_complete { "" } else { ";" };
            self.start_line();
            _ = writeln!(self.text, "{}{text}{rest}{end}", self.guard);
        }
    }

    /// Puts the first operands into the registers of the results that update them in place.
    fn start_updates(&mut self, results: &[Value], operands: &[Value]) {
        let site = self.site;
        if let Use::LateOperand(id) = site {
            self.site = Use::Operand(id);
        }
        let pairs = results.iter().zip(operands);
        let copies = pairs.map(|(&d, &x)| (self.destination(d), self.operand(x))).collect();
        self.site = site;
        self.copy_all(copies);
    }

    fn argument(&mut self, value: Value, before: &str) -> Operand {
        match self.extended(value) {
            Operand::Immediate(x) if x.dtype().is_integer() && wants_immediate(before) => {
                Operand::Immediate(x)
            }
            operand => self.in_register(operand).into(),
        }
    }
}
