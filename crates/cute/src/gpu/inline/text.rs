//! The text of inline PTX: the checks that keep it self-contained, its effect and its placeholders.

use ferrocute_ir::{Effect, statements, without_comments};

use crate::{ensure, refuse};

const MAX_BYTES: usize = 1 << 20;

/// The instructions whose results follow from their registers alone, and that cannot fault.
const PURE: &str = "abs add and bfe bfi bfind bmsk brev clz cnot copysign cos cvt cvta div \
    dp2a dp4a ex2 fma fns isspacep lg2 lop3 mad mad24 mapa max min mov mul mul24 neg not or popc \
    prmt rcp rem rsqrt sad selp set setp shf shl shr sin slct sqrt sub szext tanh testp xor";
const LOADS: &str = "ld ldu";
/// The instructions, other than loads, that take an address and write no global memory through it.
const NO_GLOBAL_WRITE: &str = "fence ldmatrix mbarrier prefetch prefetchu stmatrix";
/// The special registers whose value changes.
const VOLATILE_REGISTERS: [&str; 5] = ["%clock", "%globaltimer", "%pm", "%smid", "%warpid"];

/// Statements without comments, in ASCII, whose braces pair up.
#[derive(Clone, Debug)]
pub(super) struct Text(String);

impl Text {
    pub fn new(source: &str) -> Self {
        ensure!(source.len() <= MAX_BYTES, Limit, "inline PTX has at most {MAX_BYTES} bytes");
        let Some(text) = without_comments(source) else {
            refuse!(Value, "a comment of inline PTX is not closed")
        };
        let mut text = text.trim().to_owned();
        let is_foreign = |c: &char| !c.is_ascii_graphic() && !" \t\r\n".contains(*c);
        if let Some(foreign) = text.chars().find(is_foreign) {
            refuse!(Value, "inline PTX cannot hold the character {foreign:?}");
        }
        let depth = text.chars().try_fold(0_usize, |depth, c| match c {
            '{' => Some(depth + 1),
            '}' => depth.checked_sub(1),
            _ => Some(depth),
        });
        ensure!(depth == Some(0), Value, "the braces of inline PTX do not pair up";
            "open and close each scope in one text");
        ensure!(
            text.matches('"').count().is_multiple_of(2),
            Value,
            "a string of inline PTX is not closed"
        );
        let open = text.trim_end_matches(|c: char| c.is_whitespace() || "{}".contains(c));
        if !open.is_empty() && !open.ends_with([';', ':']) {
            text.push(';');
        }
        Text(text)
    }

    /// Whether it is one instruction with no guard.
    pub fn is_single(&self) -> bool {
        self.0.starts_with(|c: char| c.is_ascii_lowercase()) && self.0.matches(';').count() == 1
    }

    /// Returns this instruction guarded by the predicate that a placeholder names.
    pub fn guarded(&self, placeholder: usize) -> Self {
        Text(format!("@${placeholder} {}", self.0))
    }

    /// The weakest effect that is safe. A load is never moved, since its guard may be a branch.
    pub fn effect(&self, has_side_effects: bool) -> Effect {
        let among =
            |list: &str, name: &str| list.split(' ').any(|it| name.split('.').next() == Some(it));
        let computes = |name: &str| among(PURE, name) && !name.contains(".cc");
        let only_reads = |name: &str| computes(name) || among(LOADS, name);
        // A copy names its destination's space first.
        let writes_global = |(name, operands): (&str, &str)| {
            let space = name.split('.').find(|it| it.starts_with("shared") || *it == "global");
            let is_harmless =
                only_reads(name) || among(NO_GLOBAL_WRITE, name) || name.contains(".prefetch");
            operands.contains('[') && !is_harmless && space.is_none_or(|it| it == "global")
        };
        let names = || statements(&self.0).map(|(name, _)| name);
        if statements(&self.0).any(writes_global) {
            Effect::WritesGlobal
        } else if has_side_effects || !names().all(only_reads) {
            Effect::SideEffect
        } else if names().all(computes) && !VOLATILE_REGISTERS.iter().any(|it| self.0.contains(it))
        {
            Effect::Pure
        } else {
            Effect::Reads
        }
    }

    /// The text with each `$n` or `${n}` replaced. `${:uid}` is a constant, which is as good as a
    /// unique number for the labels of a text that is then given a scope of its own.
    pub fn filled(&self, names: &[String]) -> String {
        let (mut filled, mut rest) = (String::new(), self.0.as_str());
        while let Some((before, after)) = rest.split_once('$') {
            let end = match after.chars().next() {
                Some('{') => after.find('}').map_or(0, |end| end + 1),
                Some('$') => 1,
                _ => after.bytes().take_while(u8::is_ascii_digit).count(),
            };
            let (key, count) = (&after[..end], names.len());
            filled += before;
            filled += match key.trim_matches(['{', '}']) {
                "$" => "$$",
                ":uid" => "0",
                number => {
                    number.parse().ok().and_then(|it: usize| names.get(it)).unwrap_or_else(|| {
                        refuse!(Value, "`${key}` in inline PTX names none of its {count} values";
                        "count from 0, and write `$$` for a dollar sign")
                    })
                }
            };
            rest = &after[end..];
        }
        filled += rest;
        let is_complete = filled.ends_with(';') || filled.starts_with('{');
        if is_complete && !self.0.contains("${:uid}") { filled } else { format!("{{ {filled} }}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn effects_follow_from_the_instructions() {
        for (text, effect) in [
            ("{ .reg .pred p; setp.ne.b32 p, $1, 0;\n @p mov.b32 $0, {a, b}; }", Effect::Pure),
            ("add.f32 $0, $1, $2; // st.global.f32 [$1], $2;", Effect::Pure),
            ("mov.u32 $0, %clock;", Effect::Reads),
            ("ld.shared::cta.u32 $0, [$1];", Effect::Reads),
            ("add.cc.u32 $0, $1, $2;", Effect::SideEffect),
            ("shfl.sync.idx.b32 $0, $1, 0, 31, -1;", Effect::SideEffect),
            ("cp.async.ca.shared.global [$0], [$1], 4;", Effect::SideEffect),
            ("cp.async.bulk.global.shared::cta.bulk_group [$0], [$1], 16;", Effect::WritesGlobal),
            ("again: @!p st.u32[$0], $1;", Effect::WritesGlobal),
            ("{again${:uid}:atom.add.u32 $0, [$1], 1;}", Effect::WritesGlobal),
            ("again : st.u32 [$0], $1;", Effect::WritesGlobal),
        ] {
            assert_eq!(Text::new(text).effect(false), effect, "{text}");
        }
    }
}
