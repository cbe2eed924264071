//! A program's code together with the routines that it reaches, as plain data.

use serde::{Deserialize, Serialize};

use super::{Code, Routine};
use crate::{Machine, runtime};

pub(crate) const ENTRY_COUNT: usize = 4;
static ENTRIES: [&Routine; ENTRY_COUNT] =
    [&runtime::PLAIN, &runtime::PACKED, &runtime::METADATA, &runtime::DOC];

/// One function of an object.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Part {
    pub name: String,
    pub text: Vec<u8>,
    pub table: Vec<u8>,
    pub uses: Vec<Use>,
}

/// A place in a part's code that needs an address.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Use {
    pub offset: u32,
    /// The ELF type of its relocation.
    pub kind: u32,
    pub target: Target,
    pub addend: i64,
}

/// Something whose address is known only when the object is put together.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Target {
    /// The part with this index.
    Part(usize),
    /// The entry in the global offset table of the one of [`IMPORTS`](crate::IMPORTS) with this
    /// index.
    Import(usize),
    /// The [`Table`](super::Table) of the part that refers to it.
    Table,
    /// The checks and host code of the function's program with this index.
    Body(usize),
    /// The [`Program`](crate::runtime::Program) row of the program with this index.
    Program(usize),
    /// The function's record in the manifest's section.
    Record,
    /// The runtime's variables, which start as zeros.
    Globals,
    /// A program's state on each device, which starts as zeros.
    Devices(usize),
}

/// The four entry points, each routine that they or the body reach, and last the body.
pub(crate) fn parts(machine: Machine, body: &Code) -> Vec<Part> {
    let routines = reachable(machine, body);
    let part = |(name, code): (&str, &Code)| {
        let mut part = Part { name: name.to_owned(), ..code.part.clone() };
        for reference in &mut part.uses {
            if let Target::Part(index) = &mut reference.target {
                let routine = routines.iter().position(|&it| Some(it) == code.callees[*index]);
                *index = routine.unwrap_or(routines.len());
            }
        }
        part
    };
    let named = routines.iter().map(|routine| (routine.name, routine.code(machine)));
    named.chain([("body", body)]).map(part).collect()
}

fn reachable(machine: Machine, body: &Code) -> Vec<&'static Routine> {
    let mut routines = ENTRIES.to_vec();
    let (mut code, mut next) = (body, 0);
    loop {
        for reference in &code.part.uses {
            if let Target::Part(index) = reference.target {
                routines.extend(code.callees[index].filter(|it| !routines.contains(it)));
            }
        }
        let Some(routine) = routines.get(next) else { return routines };
        (code, next) = (routine.code(machine), next + 1);
    }
}
