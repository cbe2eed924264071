//! ELF files: writing an object, linking or archiving it, and finding the manifest.

pub(crate) mod archive;
mod link;
mod machine;
mod relocatable;
pub(crate) mod seal;
mod shared;

use std::ops::Range;

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectKind, ObjectSection};

pub(crate) use link::link;
pub(crate) use machine::relocation_type;
pub(crate) use relocatable::{Member, write_object};

use crate::{BundleError, Machine, manifest};

type File<'a> = ElfFile64<'a, LittleEndian>;

fn malformed(problem: impl ToString) -> BundleError {
    BundleError::Malformed(problem.to_string())
}

fn parse(bytes: &[u8]) -> Result<File<'_>, BundleError> {
    if !bytes.starts_with(&object::elf::ELFMAG) {
        return Err(malformed("it is not an ELF file"));
    }
    File::parse(bytes).map_err(malformed)
}

fn machine_of(file: &File) -> Result<Machine, BundleError> {
    let found = file.architecture();
    let known = Machine::ALL.iter().copied().find(|it| it.elf().architecture == found);
    known.ok_or_else(|| malformed(format!("it is for {found:?} processors")))
}

/// Whether a file is linked, its processor, and where its manifest's section is.
pub(crate) fn find_manifest(bytes: &[u8]) -> Result<(bool, Machine, Range<usize>), BundleError> {
    let file = parse(bytes)?;
    let section = file.section_by_name(manifest::SECTION);
    let section = section.ok_or_else(|| malformed("it has no manifest"))?;
    let length = section.data().map_err(malformed)?.len();
    let start = section.file_range().map_or(0, |(start, _)| start.min(bytes.len() as u64) as usize);
    Ok((file.kind() != ObjectKind::Relocatable, machine_of(&file)?, start..start + length))
}
