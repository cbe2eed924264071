//! Linking one of our own objects into a shared library.
//!
//! Such an object has four sections that are loaded, and reaches every import through the global
//! offset table. Any other object is refused.

use object::{Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget};

use super::shared::{Library, Part};
use super::{machine, machine_of, malformed, parse, seal};
use crate::{BundleError, manifest};

/// More than any program's state, and little enough that addresses cannot overflow.
const MAX_VARIABLE_BYTES: u64 = 1 << 30;

fn foreign(what: impl std::fmt::Display) -> BundleError {
    malformed(format!("Ferrocute did not write this object ({what}); link it with a C toolchain"))
}

pub(crate) fn link(object: &[u8]) -> Result<Vec<u8>, BundleError> {
    let file = parse(object)?;
    let [text, constants, records, variables] = [".text", ".rodata", manifest::SECTION, ".bss"]
        .map(|name| file.section_by_name(name).ok_or_else(|| foreign(format!("no {name}"))));
    let (text, constants, records, variables) = (text?, constants?, records?, variables?);
    let parts = [
        (text.index(), Part::Text),
        (constants.index(), Part::Constants),
        (records.index(), Part::Records),
        (variables.index(), Part::Variables),
    ];
    if file.sections().any(|s| s.index() != text.index() && s.relocations().next().is_some()) {
        return Err(foreign("relocations outside .text"));
    }
    if variables.size() > MAX_VARIABLE_BYTES {
        return Err(foreign("a huge .bss"));
    }

    let (mut imports, mut exports) = (Vec::new(), Vec::new());
    for symbol in file.symbols().filter(ObjectSymbol::is_global) {
        let name = symbol.name().map_err(malformed)?;
        if symbol.is_undefined() && crate::IMPORTS.contains(&name) {
            imports.push((name, symbol));
        } else if symbol.section_index() == Some(text.index()) {
            exports.push((name, symbol));
        } else {
            return Err(foreign(format!("the symbol {name}")));
        }
    }
    let [code, constants, records] =
        [&text, &constants, &records].map(|section| section.data().map_err(malformed));
    let (mut code, constants, records) = (code?.to_vec(), constants?, records?);
    let sizes = [constants.len(), records.len(), code.len(), variables.size() as usize];
    let library = Library::new(machine_of(&file)?.elf(), &imports, &exports, sizes);
    for (offset, relocation) in text.relocations() {
        let (RelocationFlags::Elf { r_type }, RelocationTarget::Symbol(index)) =
            (relocation.flags(), relocation.target())
        else {
            return Err(foreign("a relocation without a symbol"));
        };
        let symbol = file.symbol_by_index(index).map_err(malformed)?;
        let target = match machine::uses_got(r_type) {
            true => (imports.iter().position(|import| import.1.index() == index))
                .map(|entry| library.address(Part::Got) + 8 * entry as u64),
            false => (parts.iter().find(|(id, _)| Some(*id) == symbol.section_index()))
                .map(|&(_, part)| library.address(part).wrapping_add(symbol.address())),
        };
        let target = target.ok_or_else(|| foreign(format!("a relocation of type {r_type}")))?;
        let place = library.address(Part::Text).wrapping_add(offset);
        let target = target.wrapping_add_signed(relocation.addend());
        (code.get_mut(offset as usize..))
            .and_then(|bytes| machine::patch(r_type, bytes, place, target))
            .ok_or_else(|| foreign(format!("a relocation of type {r_type} at {offset}")))?;
    }
    Ok(seal::add(library.write([constants, records, &code])))
}
