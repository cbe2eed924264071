//! The seal of a file: a fixed text, followed by the checksum of all the file's other bytes.
//!
//! It lies just before the section headers and belongs to no section, so `strip` and linkers drop
//! it along with the layout that it vouched for.

use super::malformed;
use crate::BundleError;

const MARK: &[u8; 28] = b"ferrocute seal of this file:";
const SIZE: usize = MARK.len() + 4;
/// Where the file header says where the section headers are.
const SECTION_HEADERS: std::ops::Range<usize> = 40..48;

fn section_headers(file: &[u8]) -> Option<usize> {
    usize::try_from(u64::from_le_bytes(file.get(SECTION_HEADERS)?.try_into().ok()?)).ok()
}

/// The checksum of all but the four bytes before `end`.
fn checksum(file: &[u8], end: usize) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&file[..end - 4]);
    hasher.update(&file[end..]);
    hasher.finalize().to_le_bytes()
}

/// Seals a file that ends with its section headers.
pub(super) fn add(mut file: Vec<u8>) -> Vec<u8> {
    let start = section_headers(&file).expect("it has a header");
    let end = start + SIZE;
    file.splice(start..start, MARK.iter().copied().chain([0; 4]));
    file[SECTION_HEADERS].copy_from_slice(&(end as u64).to_le_bytes());
    let sum = checksum(&file, end);
    file[end - 4..end].copy_from_slice(&sum);
    file
}

/// Checks a file's seal, if it has one. Half of the mark is enough, as it may be damaged too.
pub(crate) fn check(file: &[u8]) -> Result<(), BundleError> {
    let end = section_headers(file).unwrap_or(0);
    let Some(seal) = end.checked_sub(SIZE).and_then(|start| file.get(start..end)) else {
        return Ok(());
    };
    let is_sealed = 2 * seal.iter().zip(MARK).filter(|(a, b)| a == b).count() >= MARK.len();
    if is_sealed && seal[MARK.len()..] != checksum(file, end) {
        return Err(malformed("it is damaged: its checksum does not match"));
    }
    Ok(())
}
