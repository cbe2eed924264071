//! A row of the table of instructions, and how a call of one becomes an operation of the IR.

use std::fmt::{self, Write};

use ferrocute_ir::{DType, Effect, Feature, Instruction, Ptx};

use super::operand::{Operand, register_type};
use super::spelling::{Operands, Piece};
use super::{Argument, Kind, PtxType};
use crate::control::when;
use crate::trace::add_instruction;
use crate::{Elements, Memory, Pred, Scalar, ensure, refuse};

/// The modifiers that need the same in every instruction.
const COMMON_NOTES: &[Note] = &[
    Note::With(".cluster", Feature::Clusters, (7, 8)),
    Note::With("::cluster", Feature::Clusters, (7, 8)),
    Note::With("::cta", Feature::Baseline, (7, 8)),
    Note::With(".mmio", Feature::Baseline, (8, 2)),
    Note::With(".min.noftz", Feature::VectorAtomics, (8, 1)),
    Note::With(".max.noftz", Feature::VectorAtomics, (8, 1)),
    Note::With(".L1::", Feature::Baseline, (7, 4)),
    Note::With(".L2::", Feature::Baseline, (7, 4)),
];

/// An instruction, or a family of instructions that differ in their modifiers and types.
#[derive(Debug)]
pub struct Row {
    /// The name of its function.
    pub name: &'static str,
    /// The documentation of its function.
    pub doc: &'static str,
    /// Its parameters, the required ones first.
    pub parameters: &'static [Parameter],
    pub(super) results: &'static [(&'static str, Kind)],
    pub(super) spelling: &'static str,
    /// `WritesGlobal` applies only where the first address is in global memory.
    pub(super) effect: Effect,
    pub(super) notes: &'static [Note],
}

/// A parameter of a [`Row`].
#[derive(Debug)]
pub struct Parameter {
    /// Its name, which is also Python's keyword.
    pub name: &'static str,
    /// What it takes.
    pub kind: Kind,
    /// Returns what stands in for it, if it is optional.
    pub default: Option<fn() -> Argument>,
}

/// What a row says beside its spelling and its effect.
#[derive(Debug)]
pub(super) enum Note {
    /// The feature and the oldest PTX version that have it.
    Since(Feature, (u8, u8)),
    /// What it also needs if its text contains a modifier, or if a parameter `name?` is given.
    With(&'static str, Feature, (u8, u8)),
    /// Its results start as this parameter's registers, and are updated in place.
    Updates(&'static str),
    /// A condition on its operands, and the error where that fails.
    Check(fn(&Operands) -> bool, &'static str),
}

/// A row with its arguments, ready to be added to a kernel.
pub(crate) struct Call {
    pub ptx: Ptx,
    pub operands: Vec<Scalar>,
    results: Vec<PtxType>,
    guard: Option<Pred>,
}

impl Row {
    /// Adds the instruction to the kernel, and returns its results. Arguments are in the order of
    /// the parameters, and optional ones at the end can be left out.
    pub fn emit(&self, arguments: &[Argument]) -> Vec<Elements> {
        let call = self.bind(arguments);
        let types = call.results.clone();
        let registers = call.emit_registers().into_iter().zip(types);
        registers.map(|(register, kind)| kind.bit_cast(register.into())).collect()
    }

    fn operands(&self, arguments: &[Argument]) -> Operands {
        let (row, count) = (self.name, self.parameters.len());
        ensure!(arguments.len() <= count, Type, "`{row}` takes {count} arguments");
        let mut operands = Operands(self.parameters.iter().map(|it| (it.name, None)).collect());
        let mut order = Vec::from_iter(self.parameters.iter().enumerate());
        order.sort_by_key(|(_, it)| matches!(it.kind, Kind::Like(_) | Kind::ExactLike(_)));
        for (index, &Parameter { name, kind, default }) in order {
            let subject = fmt::from_fn(|f| write!(f, "`{name}` of `{row}`"));
            let type_of = |name: &str| match operands.get(name) {
                Some(it) => it.types[0].dtype,
                None => refuse!(Type, "`{row}` needs `{name}`"),
            };
            let convert = |argument: &Argument| kind.convert(argument, &subject, &type_of);
            let operand = arguments.get(index).and_then(convert).or_else(|| convert(&default?()));
            operands.0[index].1 = operand;
        }
        for &(name, kind) in self.results {
            let types = match kind {
                Kind::Register(dtype) => Some(vec![PtxType { dtype, lanes: None }]),
                Kind::Like(name) => operands.get(name).map(|it| it.types.clone()),
                _ => panic!("a result is a `Register` or `Like` a parameter"),
            };
            operands.0.push((name, types.map(|types| Operand { types, ..Operand::default() })));
        }
        operands
    }

    pub(crate) fn bind(&self, arguments: &[Argument]) -> Call {
        let (operands, mut pieces) = (self.operands(arguments), Vec::new());
        if let Some(field) = operands.expand(&mut { self.spelling }, &mut pieces) {
            refuse!(Type, "`{}` needs `{field}`", self.name);
        }

        // The placeholders count the results, the registers that those start as, and then the rest.
        let used = pieces.iter().filter_map(|piece| match *piece {
            Piece::Registers(index, _) => Some(index),
            Piece::Text(_) => None,
        });
        let (results, inputs): (Vec<_>, Vec<_>) = used.partition(|&it| it >= self.parameters.len());
        let updated = self.notes.iter().find_map(|note| match *note {
            Note::Updates(name) => Some(name),
            _ => None,
        });
        let (mut types, mut registers) = (Vec::new(), Vec::new());
        let mut numbers = vec![None; operands.0.len()];
        for index in results.into_iter().chain(updated.map(|it| operands.index(it))).chain(inputs) {
            let (None, Some(operand)) = (&numbers[index], &operands.0[index].1) else { continue };
            let first = types.len() + registers.len();
            numbers[index] = Some(first..first + operand.types.len());
            match index < self.parameters.len() {
                true => registers.extend(&operand.registers),
                false => types.extend(&operand.types),
            }
        }
        let mut text = String::new();
        for piece in pieces {
            match piece {
                Piece::Text(part) => text += &part,
                Piece::Registers(index, is_braced) => {
                    let list =
                        numbers[index].clone().into_iter().flatten().map(|it| format!("${it}"));
                    let (open, close) = if is_braced { ("{", "}") } else { ("", "") };
                    _ = write!(text, "{open}{}{close}", Vec::from_iter(list).join(", "));
                }
            }
        }

        let memory = operands.0.iter().find_map(|it| it.1.as_ref()?.memory);
        let effect = match self.effect {
            Effect::WritesGlobal if memory != Some(Memory::Global) => Effect::SideEffect,
            effect => effect,
        };
        let mut ptx = Ptx::new(Instruction::new(text, effect));
        ptx.instruction.updated = updated.map_or(0, |it| operands.len(it));
        if ptx.text.starts_with('{') {
            ptx.instruction.name = self.name.to_owned();
        }
        self.apply_notes(&operands, &mut ptx);
        let guard = self.parameters.iter().find(|it| matches!(it.kind, Kind::Guard));
        let guard = guard.and_then(|it| Some(operands.get(it.name)?.registers[0].into()));
        Call { ptx, operands: registers, results: types, guard }
    }

    fn apply_notes(&self, operands: &Operands, ptx: &mut Ptx) {
        for note in self.notes.iter().chain(COMMON_NOTES) {
            let (feature, version) = match *note {
                Note::Since(feature, version) => (feature, version),
                Note::With(part, feature, version)
                    if ptx.text.contains(part) || part.ends_with('?') && operands.holds(part) =>
                {
                    (feature, version)
                }
                Note::Check(holds, message) if !holds(operands) => refuse!(Value, "{message}"),
                _ => continue,
            };
            ptx.properties.features.extend((feature != Feature::Baseline).then_some(feature));
            ptx.instruction.version = ptx.version.max(version);
        }
    }
}

impl Call {
    /// Adds it to the kernel. A result that is a vector stays packed in its register.
    pub fn emit_registers(self) -> Vec<Scalar> {
        let types: Vec<DType> = self.results.into_iter().map(register_type).collect();
        let add = || add_instruction(self.ptx, &self.operands, &types);
        match self.guard {
            None => add(),
            Some(guard) if types.is_empty() => {
                when(guard, || drop(add()));
                Vec::new()
            }
            Some(guard) => add().into_iter().map(|it| guard.select(it, 0)).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Expanding visits every branch of a spelling, whatever is given.
    #[test]
    fn each_row_is_well_formed_and_uses_its_parameters() {
        let mut names = std::collections::BTreeSet::new();
        for row in crate::isa::table() {
            assert!(names.insert(row.name), "two rows are named {}", row.name);
            let (operands, mut rest) = (row.operands(&[]), row.spelling);
            operands.expand(&mut rest, &mut Vec::new());
            assert_eq!(rest, "", "{}", row.name);
            for &Parameter { name, kind, .. } in row.parameters {
                let elsewhere = format!("{:?}{:?}", row.results, row.notes);
                let is_used = match kind {
                    Kind::Unsupported | Kind::Guard => true,
                    Kind::Word(words) if words.spells_nothing() => true,
                    _ => row.spelling.contains(&format!("{{{name}")),
                };
                assert!(
                    is_used || elsewhere.contains(&format!("{name:?}")),
                    "{} drops {name}",
                    row.name
                );
            }
        }
    }
}
