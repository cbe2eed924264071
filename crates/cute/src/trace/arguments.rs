//! The names that error messages give to a host function's arguments.

use super::{try_with, with};
use crate::Scalar;

/// Says that the arguments, so far called `arg0` and so on, are those of this `#[host]` function.
pub fn expect_host_function(name: &'static str) {
    with(|trace| trace.entry = Some(name));
}

/// Names the arguments, if `function` is the one that [`expect_host_function`] announced.
pub fn name_arguments(function: &'static str, parameters: &'static [&'static str]) {
    try_with(|trace| {
        if trace.entry.take_if(|entry| *entry == function).is_some() {
            trace.names = Some(parameters);
        }
    });
}

/// The argument that a host address lies in, as messages name it.
pub(crate) fn describe(address: Scalar) -> Option<String> {
    with(|trace| {
        let (start, function) = (trace.value(address), trace.host.function());
        let operands = |value| function.definition(value).map_or(&[][..], |it| &it.operands[..]);
        let mut level = vec![start];
        // An offset is a few additions away from its pointer.
        let path = (0..8).find_map(|_| {
            let path = level.iter().find_map(|value| trace.paths.get(value));
            level = level.iter().flat_map(|&value| operands(value)).copied().collect();
            path
        })?;
        let (root, rest) = path.split_at(path.find('[').unwrap_or(path.len()));
        let renamed = || trace.names?.get(root.strip_prefix("arg")?.parse::<usize>().ok()?);
        Some(format!("argument `{}{rest}`", renamed().unwrap_or(&root)))
    })
}
