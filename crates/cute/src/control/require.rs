//! Conditions that must hold at run time.

use ferrocute_ir::Op;

use super::join::when;
use crate::isa;
use crate::trace::{is_in_kernel, is_tracing, require_early, with};
use crate::{Int, Pred, Printer, ensure, refuse};

/// Demands a condition. Each `{}` in the message stands for one of the values, at most four.
///
/// If it is known to be false, compiling fails. On the host, and at the top level of a kernel if
/// it depends only on the host's values, the call ends with a `ValueError` before the launch.
/// Otherwise the thread prints the message and stops the kernel.
pub fn require(condition: impl Into<Pred>, message: &str, values: &[Int]) {
    let condition = condition.into();
    let pieces: Vec<_> = message.split("{}").collect();
    ensure!(
        pieces.len() == values.len() + 1 && values.len() <= Op::MAX_REQUIRE_VALUES,
        Value,
        "the message {message:?} needs one {{}} for each value, and at most {} values",
        Op::MAX_REQUIRE_VALUES
    );
    if condition.as_static() == Some(true) {
        return;
    }
    let is_always_reached = !is_tracing() || with(|trace| trace.builder().depth() == 0);
    if condition.as_static() == Some(false) && is_always_reached {
        let shown = values.iter().zip(&pieces[1..]).map(|(value, text)| format!("{value}{text}"));
        refuse!(Value, "{}{}", pieces[0], shown.collect::<String>());
    }
    if (is_always_reached || !is_in_kernel()) && require_early(condition, message, values) {
        return;
    }
    when(!condition, || {
        let mut printer = Printer::new();
        printer.text(&line_prefix()).text(pieces[0]);
        for (value, text) in values.iter().zip(&pieces[1..]) {
            printer.value(value).text(text);
        }
        printer.text("\n").print();
        isa::trap();
    });
}

/// The current line as the start of a message.
fn line_prefix() -> String {
    let line = crate::fail::line();
    let file = line.file_name().replace(['{', '}'], "_");
    if line.line == 0 { String::new() } else { format!("{file}:{}: ", line.line) }
}
