//! The file format of a shared library.
//!
//! It has three segments: read-only, executable and writable. They follow each other in the file
//! without padding, and are a page apart in memory.

use object::read::elf::ElfSymbol64;
use object::{LittleEndian, ObjectSymbol, elf};

use super::machine::Processor;
use crate::manifest;

const LIBC: &str = "libc.so.6";
const FILE_HEADER: u64 = 64;
const PROGRAM_HEADER: u64 = 56;
const PROGRAM_HEADERS: u64 = 5;
const SECTION_HEADER: u64 = 64;
const SYMBOL: u64 = 24;
const RELOCATION: u64 = 24;
const DYNAMIC_ENTRY: u64 = 16;
const ALIGN: u64 = 16;

/// Appends numbers in little-endian order.
macro_rules! put {
    ($bytes:expr; $($number:expr),*) => {{ $($bytes.extend($number.to_le_bytes());)* }};
}

/// The sections, in file order.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Part {
    Hash,
    Symbols,
    Strings,
    Relocations,
    Constants,
    Records,
    Text,
    Dynamic,
    Got,
    Variables,
    SectionNames,
}

const READ: u32 = elf::SHF_ALLOC;
const WRITE: u32 = READ | elf::SHF_WRITE;
/// Each part's name, type and flags.
const PARTS: [(Part, &str, u32, u32); 11] = [
    (Part::Hash, ".hash", elf::SHT_HASH, READ),
    (Part::Symbols, ".dynsym", elf::SHT_DYNSYM, READ),
    (Part::Strings, ".dynstr", elf::SHT_STRTAB, READ),
    (Part::Relocations, ".rela.dyn", elf::SHT_RELA, READ),
    (Part::Constants, ".rodata", elf::SHT_PROGBITS, READ),
    (Part::Records, manifest::SECTION, elf::SHT_PROGBITS, READ),
    (Part::Text, ".text", elf::SHT_PROGBITS, READ | elf::SHF_EXECINSTR),
    (Part::Dynamic, ".dynamic", elf::SHT_DYNAMIC, WRITE),
    (Part::Got, ".got", elf::SHT_PROGBITS, WRITE),
    (Part::Variables, ".bss", elf::SHT_NOBITS, WRITE),
    (Part::SectionNames, ".shstrtab", elf::SHT_STRTAB, 0),
];

impl Part {
    fn section_index(self) -> u16 {
        self as u16 + 1
    }
}

/// A global symbol of the object, with its name.
type Symbol<'a> = (&'a str, ElfSymbol64<'a, 'a, LittleEndian>);

/// Where each part of a library is. Import `n` has entry `n` of [`Part::Got`].
pub(super) struct Library<'a> {
    processor: Processor,
    imports: &'a [Symbol<'a>],
    exports: &'a [Symbol<'a>],
    offsets: [u64; PARTS.len()],
    sizes: [u64; PARTS.len()],
}

/// A string table, and where each string is in it.
fn strings<'a>(names: impl Iterator<Item = &'a str>) -> (Vec<u8>, Vec<u32>) {
    let (mut table, mut offsets) = (vec![0], Vec::new());
    for name in names {
        offsets.push(table.len() as u32);
        table.extend(name.bytes().chain([0]));
    }
    (table, offsets)
}

impl<'a> Library<'a> {
    /// Lays out a library whose constants, records, text and variables have these sizes.
    pub fn new(
        processor: Processor,
        imports: &'a [Symbol],
        exports: &'a [Symbol],
        [constants, records, text, variables]: [usize; 4],
    ) -> Self {
        let mut library = Library { processor, imports, exports, offsets: [0; _], sizes: [0; _] };
        let mut end = FILE_HEADER + PROGRAM_HEADERS * PROGRAM_HEADER;
        for (part, ..) in PARTS {
            let size = match part {
                Part::Constants => constants,
                Part::Records => records,
                Part::Text => text,
                Part::Variables => variables,
                // The size of a table does not depend on the addresses in it.
                _ => library.table(part).len(),
            } as u64;
            let start = end.next_multiple_of(ALIGN);
            (library.offsets[part as usize], library.sizes[part as usize]) = (start, size);
            end = start + if part == Part::Variables { 0 } else { size };
        }
        library
    }

    /// The bytes of its file.
    pub fn write(&self, [constants, records, text]: [&[u8]; 3]) -> Vec<u8> {
        let end = self.offsets[Part::SectionNames as usize] + self.size(Part::SectionNames);
        let mut bytes = self.headers(end.next_multiple_of(ALIGN));
        for (part, ..) in PARTS {
            bytes.resize(self.offsets[part as usize] as usize, 0);
            match part {
                Part::Constants => bytes.extend(constants),
                Part::Records => bytes.extend(records),
                Part::Text => bytes.extend(text),
                _ => bytes.extend(self.table(part)),
            }
        }
        bytes.resize((end.next_multiple_of(ALIGN) + SECTION_HEADER) as usize, 0);
        self.section_headers(&mut bytes);
        bytes
    }

    /// The bytes of a part that the linker makes. Those of the object's parts are left out.
    fn table(&self, part: Part) -> Vec<u8> {
        let symbols = self.imports.iter().chain(self.exports);
        let (names, name_offsets) = strings(symbols.map(|it| it.0).chain([LIBC]));
        let (mut bytes, count) = (Vec::new(), name_offsets.len() as u32);
        match part {
            // One bucket, whose chain runs from the last export back to the first import.
            Part::Hash => {
                put!(bytes; 1_u32, count, count - 1);
                (0..count).for_each(|index| put!(bytes; index.saturating_sub(1)));
            }
            Part::Symbols => self.symbols(&mut bytes, &name_offsets),
            Part::Strings => bytes = names,
            Part::Relocations => (0..self.imports.len() as u64).for_each(|index| {
                let entry = self.address(Part::Got) + 8 * index;
                put!(bytes; entry, self.processor.got_entry, index as u32 + 1, 0_u64);
            }),
            Part::Dynamic => self.dynamic(&mut bytes, name_offsets[count as usize - 1]),
            Part::Got => bytes.resize(8 * self.imports.len(), 0),
            Part::SectionNames => bytes = strings(PARTS.iter().map(|part| part.1)).0,
            Part::Constants | Part::Records | Part::Text | Part::Variables => {}
        }
        bytes
    }

    pub fn address(&self, part: Part) -> u64 {
        let pages = u64::from(part >= Part::Text) + u64::from(part >= Part::Dynamic);
        self.offsets[part as usize] + pages * self.processor.page
    }

    fn size(&self, part: Part) -> u64 {
        self.sizes[part as usize]
    }

    fn headers(&self, section_headers: u64) -> Vec<u8> {
        let Processor { number: machine, page, .. } = self.processor;
        let mut bytes = elf::ELFMAG.to_vec();
        bytes.extend([elf::ELFCLASS64, elf::ELFDATA2LSB, elf::EV_CURRENT]);
        bytes.resize(16, 0);
        put!(bytes; elf::ET_DYN, machine, 1_u32, 0_u64, FILE_HEADER, section_headers, 0_u32);
        for field in [FILE_HEADER, PROGRAM_HEADER, PROGRAM_HEADERS, SECTION_HEADER] {
            put!(bytes; field as u16);
        }
        put!(bytes; PARTS.len() as u16 + 1, Part::SectionNames.section_index());

        let start = |part: Part| (self.offsets[part as usize], self.address(part));
        let read_only = start(Part::Records).0 + self.size(Part::Records);
        let (text, dynamic) = (self.size(Part::Text), self.size(Part::Dynamic));
        let filled = start(Part::Variables).0 - start(Part::Dynamic).0;
        let writable = filled + self.size(Part::Variables);
        let read_write = elf::PF_R | elf::PF_W;
        let segments: [_; PROGRAM_HEADERS as usize] = [
            (elf::PT_LOAD, elf::PF_R, (0, 0), read_only, read_only, page),
            (elf::PT_LOAD, elf::PF_R | elf::PF_X, start(Part::Text), text, text, page),
            (elf::PT_LOAD, read_write, start(Part::Dynamic), filled, writable, page),
            (elf::PT_DYNAMIC, read_write, start(Part::Dynamic), dynamic, dynamic, 8),
            (elf::PT_GNU_STACK, read_write, (0, 0), 0, 0, ALIGN),
        ];
        for (kind, flags, (offset, address), in_file, in_memory, align) in segments {
            put!(bytes; kind, flags, offset, address, address, in_file, in_memory, align);
        }
        bytes
    }

    fn symbols(&self, bytes: &mut Vec<u8>, names: &[u32]) {
        bytes.extend([0; SYMBOL as usize]);
        for ((_, import), name) in self.imports.iter().zip(names) {
            let binding = if import.is_weak() { elf::STB_WEAK } else { elf::STB_GLOBAL };
            put!(bytes; name, binding << 4, elf::STV_DEFAULT, elf::SHN_UNDEF, 0_u64, 0_u64);
        }
        for ((_, export), name) in self.exports.iter().zip(&names[self.imports.len()..]) {
            let kind = elf::STB_GLOBAL << 4 | elf::STT_FUNC;
            let address = self.address(Part::Text).wrapping_add(export.address());
            put!(bytes; name, kind, elf::STV_DEFAULT, Part::Text.section_index());
            put!(bytes; address, export.size());
        }
    }

    fn dynamic(&self, bytes: &mut Vec<u8>, libc: u32) {
        let entries = [
            (elf::DT_NEEDED, libc.into()),
            (elf::DT_HASH, self.address(Part::Hash)),
            (elf::DT_SYMTAB, self.address(Part::Symbols)),
            (elf::DT_SYMENT, SYMBOL),
            (elf::DT_STRTAB, self.address(Part::Strings)),
            (elf::DT_STRSZ, self.size(Part::Strings)),
            (elf::DT_RELA, self.address(Part::Relocations)),
            (elf::DT_RELASZ, self.size(Part::Relocations)),
            (elf::DT_RELAENT, RELOCATION),
            (elf::DT_NULL, 0),
        ];
        for (tag, value) in entries {
            put!(bytes; tag, value);
        }
    }

    fn section_headers(&self, bytes: &mut Vec<u8>) {
        let (_, names) = strings(PARTS.iter().map(|part| part.1));
        for ((part, _, kind, flags), name) in PARTS.into_iter().zip(names) {
            let (link, info, entry_size) = match part {
                Part::Hash => (Part::Symbols.section_index(), 0_u32, 4),
                Part::Symbols => (Part::Strings.section_index(), 1, SYMBOL),
                Part::Relocations => (Part::Symbols.section_index(), 0, RELOCATION),
                Part::Dynamic => (Part::Strings.section_index(), 0, DYNAMIC_ENTRY),
                _ => (0, 0, 0),
            };
            let address = if flags == 0 { 0 } else { self.address(part) };
            put!(bytes; name, kind, u64::from(flags), address, self.offsets[part as usize]);
            put!(bytes; self.size(part), u32::from(link), info, ALIGN, entry_size);
        }
    }
}
