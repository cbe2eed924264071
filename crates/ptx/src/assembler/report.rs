//! Reads `ptxas`'s log: each kernel's resources, its warnings and its errors.

use std::process::ExitStatus;

use ferrocute_ir::{Code, Diagnostic, Location};
use serde::{Deserialize, Serialize};

use super::{INPUT, Version};

/// The most lines of a refusal that are passed on.
const MAX_COMPLAINTS: usize = 8;

/// What each thread of a kernel uses.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Resources {
    /// The kernel's name.
    pub name: String,
    /// The 32-bit registers of each thread.
    pub registers: u32,
    /// The local memory of each thread in bytes, spills included.
    pub stack_bytes: u32,
    /// The bytes that its spill stores write.
    pub spill_store_bytes: u32,
    /// The bytes that its spill loads read.
    pub spill_load_bytes: u32,
}

pub(super) fn version(text: &str) -> Option<Version> {
    let release = text.split_once(", V")?.1.split_whitespace().next()?;
    let mut numbers = release.split('.').map(|number| number.parse().ok());
    Some(Version { major: numbers.next()??, minor: numbers.next()??, patch: numbers.next()?? })
}

pub(super) fn resources(log: &str) -> Vec<Resources> {
    let mut kernels: Vec<Resources> = Vec::new();
    let mut subject = "";
    for line in log.lines() {
        if let Some((_, rest)) = line.split_once("Compiling entry function '") {
            subject = rest.split('\'').next().unwrap_or(rest);
            kernels.push(Resources { name: subject.to_owned(), ..Resources::default() });
        } else if let Some((_, name)) = line.split_once("Function properties for ") {
            subject = name.trim();
        } else if let Some(kernel) = kernels.last_mut().filter(|kernel| kernel.name == subject) {
            for (unit, field) in [
                (" registers", &mut kernel.registers),
                (" bytes stack frame", &mut kernel.stack_bytes),
                (" bytes spill stores", &mut kernel.spill_store_bytes),
                (" bytes spill loads", &mut kernel.spill_load_bytes),
            ] {
                let number =
                    line.split_once(unit).and_then(|(before, _)| before.rsplit(' ').next());
                *field = number.and_then(|number| number.parse().ok()).unwrap_or(*field);
            }
        }
    }
    kernels.sort_by(|a, b| a.name.cmp(&b.name));
    kernels
}

/// One line of the log, such as `ptxas module.ptx, line 9; error   : Unknown symbol`.
struct Note<'a> {
    ptx_line: Option<usize>,
    severity: &'a str,
    text: &'a str,
}

fn notes(log: &str) -> impl Iterator<Item = Note<'_>> {
    log.lines().filter_map(|line| {
        let (head, text) = line.strip_prefix("ptxas ")?.split_once(": ")?;
        let (place, severity) = head.split_once("; ").unwrap_or(("", head));
        let number = place.strip_prefix(INPUT).and_then(|place| place.strip_prefix(", line "));
        let ptx_line = number.and_then(|number| number.parse().ok());
        Some(Note { ptx_line, severity: severity.trim(), text })
    })
}

pub(super) fn warnings(log: &str) -> Vec<String> {
    // Lost performance is reported as information with a code, such as `(C7510)`.
    let matters = |note: &Note| note.severity == "warning" || note.text.starts_with("(C");
    notes(log).filter(matters).map(|note| note.text.to_owned()).collect()
}

pub(super) fn refusal(log: &str, status: ExitStatus, ptx: &str) -> Diagnostic {
    let complaints: Vec<_> = notes(log)
        .filter(|note| matches!(note.severity, "error" | "fatal"))
        .filter(|note| !note.text.starts_with("Ptx assembly aborted"))
        .take(MAX_COMPLAINTS)
        .collect();
    if complaints.is_empty() {
        let lines: Vec<_> = log.lines().take(MAX_COMPLAINTS).collect();
        let message = format!("ptxas failed ({status})\n{}", lines.join("\n"));
        return Diagnostic::new(Code::Tool, message.trim_end());
    }
    let lines: Vec<_> = ptx.lines().collect();
    let up_to = |note: &Note| lines.get(..note.ptx_line?);
    let mut message = String::from("ptxas refused the code:");
    for note in &complaints {
        message += &format!("\n  {}", note.text);
        if let Some(line) = up_to(note).and_then(<[_]>::last) {
            message += &format!(", in `{}`", line.trim());
        }
    }
    let mut error = Diagnostic::new(Code::Tool, message);
    if complaints.iter().any(|note| note.text.contains("Unsupported .version")) {
        error = error.with_help("install a newer nvidia-cuda-nvcc wheel or CUDA toolkit");
    }
    let location = complaints.iter().find_map(|note| source_line(up_to(note)?, &lines));
    error.at(location.unwrap_or(Location::UNKNOWN))
}

/// The source line that is in force after some lines of a module.
fn source_line(before: &[&str], all: &[&str]) -> Option<Location> {
    let mut in_kernel = before.iter().rev().take_while(|line| !line.contains(".entry "));
    let mut words = in_kernel.find_map(|line| line.trim().strip_prefix(".loc "))?.split(' ');
    let declaration = format!(".file {} \"", words.next()?);
    let name = all.iter().find_map(|line| line.trim().strip_prefix(&declaration))?;
    let mut pieces = name.split('"').next()?.split('%');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        bytes.push(u8::from_str_radix(piece.get(..2)?, 16).ok()?);
        bytes.extend(&piece.as_bytes()[2..]);
    }
    Some(Location::new(&String::from_utf8_lossy(&bytes), words.next()?.parse().ok()?))
}
