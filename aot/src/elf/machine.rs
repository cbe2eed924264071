//! The page size and the relocations of each supported processor.

use cranelift_codegen::binemit::Reloc;
use object::Architecture::{self, Aarch64, X86_64};
use object::elf;

use crate::Machine;

/// What ELF files need to know of a processor.
#[derive(Clone, Copy)]
pub(super) struct Processor {
    pub architecture: Architecture,
    /// The file header's `e_machine`.
    pub number: u16,
    /// Segments are aligned to the largest page that Linux uses on it.
    pub page: u64,
    /// The dynamic relocation that fills an entry of the global offset table.
    pub got_entry: u32,
}

impl Machine {
    pub(super) fn elf(self) -> Processor {
        let (architecture, number, page, got_entry) = match self {
            Machine::X86_64 => (X86_64, elf::EM_X86_64, 0x1000, elf::R_X86_64_GLOB_DAT),
            Machine::Aarch64 => (Aarch64, elf::EM_AARCH64, 0x1_0000, elf::R_AARCH64_GLOB_DAT),
        };
        Processor { architecture, number, page, got_entry }
    }
}

/// The ELF type of one of Cranelift's relocations, which is at the start of `code`.
///
/// AArch64 has no relocation that adds the low bits of an entry of the global offset table, so that
/// addition is turned into a load of the entry.
pub(crate) fn relocation_type(kind: Reloc, uses_got: bool, code: &mut [u8]) -> u32 {
    match kind {
        Reloc::X86CallPCRel4 if uses_got => elf::R_X86_64_GOTPCREL,
        Reloc::X86CallPCRel4 => elf::R_X86_64_PC32,
        Reloc::Arm64Call => elf::R_AARCH64_CALL26,
        Reloc::Aarch64AdrPrelPgHi21 if uses_got => elf::R_AARCH64_ADR_GOT_PAGE,
        Reloc::Aarch64AdrPrelPgHi21 => elf::R_AARCH64_ADR_PREL_PG_HI21,
        Reloc::Aarch64AddAbsLo12Nc if uses_got => {
            const LOAD: u32 = 0xf940_0000;
            const REGISTERS: u32 = 0x3ff;
            let add = code.first_chunk_mut().expect("an instruction is there");
            *add = (LOAD | u32::from_le_bytes(*add) & REGISTERS).to_le_bytes();
            elf::R_AARCH64_LD64_GOT_LO12_NC
        }
        Reloc::Aarch64AddAbsLo12Nc => elf::R_AARCH64_ADD_ABS_LO12_NC,
        _ => panic!("position-independent code has no {kind} relocation"),
    }
}

/// Whether a relocation refers to its symbol's entry in the global offset table.
pub(super) fn uses_got(kind: u32) -> bool {
    matches!(
        kind,
        elf::R_X86_64_GOTPCREL | elf::R_AARCH64_ADR_GOT_PAGE | elf::R_AARCH64_LD64_GOT_LO12_NC
    )
}

/// Makes the code at the start of `bytes`, whose address is `place`, refer to `target`. `None` if
/// that is out of reach, or if no bundle has such a relocation.
pub(super) fn patch(kind: u32, bytes: &mut [u8], place: u64, target: u64) -> Option<()> {
    let word = bytes.first_chunk_mut()?;
    let distance = target.wrapping_sub(place) as i64;
    let signed = |number: i64, bits: u32| {
        matches!(number >> (bits - 1), 0 | -1).then_some(number as u32 & u32::MAX >> (32 - bits))
    };
    let (mask, field) = match kind {
        elf::R_X86_64_PC32 | elf::R_X86_64_GOTPCREL => (u32::MAX, signed(distance, 32)?),
        elf::R_AARCH64_CALL26 => (0x03ff_ffff, signed(distance >> 2, 26)?),
        elf::R_AARCH64_ADR_PREL_PG_HI21 | elf::R_AARCH64_ADR_GOT_PAGE => {
            let pages = signed((target >> 12) as i64 - (place >> 12) as i64, 21)?;
            (0x60ff_ffe0, (pages & 3) << 29 | (pages >> 2) << 5)
        }
        elf::R_AARCH64_ADD_ABS_LO12_NC => (0x003f_fc00, (target as u32 & 0xfff) << 10),
        elf::R_AARCH64_LD64_GOT_LO12_NC => (0x003f_fc00, (target as u32 & 0xff8) << 7),
        _ => return None,
    };
    *word = (u32::from_le_bytes(*word) & !mask | field).to_le_bytes();
    Some(())
}
