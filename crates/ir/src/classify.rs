//! Reads the properties of PTX text from its opcodes, once, as the text enters the IR.
//!
//! The table's rows and an author's inline PTX both come through here, so the passes treat an
//! instruction alike whoever wrote it, and never look at its text.

use crate::{Instruction, Properties, Ptx, Role};

/// The roles of the instructions whose opcode, with its modifiers, contains all of some parts.
const ROLES: &[(&[&str], Role)] = &[
    (&["wgmma.mma_async"], Role::Wgmma),
    (&["wgmma.commit_group"], Role::WgmmaCommit),
    (&["wgmma.wait_group"], Role::WgmmaWait),
    (&["setmaxnreg."], Role::SetMaxRegisters),
    (&["shfl."], Role::Shuffle),
    (&["shfl.sync.bfly"], Role::ButterflyShuffle),
    (&["ex2."], Role::Exp2),
    (&["cp.async.bulk", "complete_tx"], Role::TmaLoad),
    (&["_wait.parity"], Role::PhaseWait),
    (&["cp.async.bulk"], Role::Producer),
    (&["mbarrier."], Role::Producer),
    (&["elect."], Role::Producer),
    (&["shfl."], Role::Producer),
    (&["mapa."], Role::Producer),
    (&["prefetch"], Role::Producer),
    (&[".global_address"], Role::StoresAddress),
];

/// The roles that a text has only if it is one unguarded instruction that starts so.
const SOLE_ROLES: &[(&str, Role)] = &[
    ("cp.async.ca.", Role::CpAsync),
    ("cp.async.cg.", Role::CpAsync),
    ("cp.async.commit_group", Role::CpAsyncCommit),
];

impl Ptx {
    /// An instruction with the properties that its text gives it.
    pub fn new(instruction: Instruction) -> Ptx {
        // The assembler refuses a comment that is not closed.
        let text = without_comments(&instruction.text).unwrap_or_default();
        let mut properties = Properties::default();
        for (opcode, operands) in statements(&text) {
            for (_, role) in ROLES.iter().filter(|it| it.0.iter().all(|part| opcode.contains(part)))
            {
                properties.roles.push(*role);
                match role {
                    Role::Wgmma => properties.wgmma_columns += columns(opcode).unwrap_or(0),
                    Role::WgmmaWait if operands.trim() == "0" => {
                        properties.roles.push(Role::WgmmaWaitAll);
                    }
                    Role::SetMaxRegisters => {
                        properties.max_registers = operands.trim().parse().ok()
                    }
                    _ => {}
                }
            }
        }
        if !text.trim_end().trim_end_matches(';').contains(';') {
            let roles = SOLE_ROLES.iter().filter(|it| text.starts_with(it.0));
            properties.roles.extend(roles.map(|it| it.1));
        }
        let addresses =
            text.split("[$").skip(1).filter_map(|it| it.split_once(']')?.0.parse::<usize>().ok());
        properties.addresses.extend(addresses);
        Ptx { instruction, properties }
    }
}

/// The N of an opcode that has the shape `m64nNkK`.
fn columns(opcode: &str) -> Option<usize> {
    opcode.split_once(".m64n")?.1.split_once('k')?.0.parse().ok()
}

/// Each instruction of a text without comments: its opcode with its modifiers, and its operands.
pub fn statements(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split(';').filter_map(|mut rest| {
        loop {
            rest = rest.trim_start_matches(|c: char| c.is_whitespace() || "{}".contains(c));
            let end = rest.find(|c: char| c.is_whitespace() || "[{".contains(c));
            let (word, operands) = rest.split_at(end.unwrap_or(rest.len()));
            rest = match word.split_once(':') {
                Some((label, _)) if !label.contains('.') => &rest[label.len() + 1..],
                _ if word.starts_with('@') => operands,
                _ if word.is_empty() || word.starts_with('.') => return None,
                _ => return Some((word, operands)),
            };
        }
    })
}

/// PTX text with its `//` and `/* */` comments removed, or `None` if one is not closed.
pub fn without_comments(mut rest: &str) -> Option<String> {
    let mut text = String::new();
    while let Some((before, after)) = rest.split_once('/') {
        text += before;
        rest = if after.starts_with('/') {
            &after[after.find('\n').unwrap_or(after.len())..]
        } else if let Some(inside) = after.strip_prefix('*') {
            text.push(' ');
            inside.split_once("*/")?.1
        } else {
            text.push('/');
            after
        };
    }
    Some(text + rest)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Effect;

    #[test]
    fn properties_follow_from_the_opcodes() {
        let of = |text| Ptx::new(Instruction::new(text, Effect::SideEffect)).properties;
        for text in
            ["setmaxnreg.inc.sync.aligned.u32 232", "{ @p setmaxnreg.inc.sync.aligned.u32 232; }"]
        {
            assert_eq!(
                (of(text).roles, of(text).max_registers),
                (vec![Role::SetMaxRegisters], Some(232))
            );
        }
        assert_eq!(
            of("wgmma.wait_group.sync.aligned\t0;").roles,
            [Role::WgmmaWait, Role::WgmmaWaitAll]
        );
        assert_eq!(
            of("wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {$0}").wgmma_columns,
            128
        );
        assert_eq!(of("trap /* no wgmma.wait_group */").roles, []);
        let copy = of("cp.async.cg.shared.global [$0], [$1], 16");
        assert_eq!((copy.roles, copy.addresses), (vec![Role::CpAsync], vec![0, 1]));
        assert_eq!(of("cp.async.cg.shared.global [$0], [$1], 16; bar.sync 0;").roles, []);
    }
}
