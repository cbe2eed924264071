//! The manifest, and the section that holds it together with the device code.
//!
//! The section is a sequence of records, one for each function, so a linker that joins objects
//! joins their manifests. docs/bundle-format.md gives the bytes.

use std::ops::Range;

use ferrocute_ir::Arch;
use itertools::Itertools;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::{BundleError, DeviceCode, Export, HostCode, Machine, Signature, export};

/// The name of the section.
pub(crate) const SECTION: &str = ".ferrocute";
pub(crate) const ALIGN: usize = 16;
/// A header is these bytes and four words: the format, the length and the checksum of the rest of
/// the record, and the number of its parts.
const MAGIC: &[u8; 16] = b"ferrocute bundle";
const HEADER: usize = MAGIC.len() + 4 * 8;

/// What a bundle holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Manifest {
    /// The version of the bundle format.
    pub format: u64,
    /// The processor of its host code.
    pub machine: Machine,
    /// Its functions.
    pub functions: Vec<FunctionManifest>,
}

/// What is known of one function of a bundle.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct FunctionManifest {
    /// The `NAME` of `__tvm_ffi_NAME`.
    pub name: String,
    /// What its author says of it.
    pub doc: String,
    /// The version of Ferrocute that compiled it.
    pub compiler: String,
    /// The signature of its first variant. The others have arguments of the same names and kinds,
    /// and the same result.
    pub signature: Signature,
    /// The paths, such as `out` or `pair[1]`, of the tensors and pointers that it may write.
    pub written: Vec<String>,
    /// Its variants, at least one, in the order in which a call tries them.
    pub variants: Vec<VariantManifest>,
}

/// One signature of a function.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct VariantManifest {
    /// Its arguments and result.
    pub signature: Signature,
    /// Its targets, at least one, in the order in which a call tries them.
    pub targets: Vec<TargetManifest>,
}

/// A variant, compiled for one architecture.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TargetManifest {
    /// The architecture.
    pub arch: Arch,
    /// Its kernels.
    pub kernels: Vec<KernelManifest>,
}

/// What one kernel needs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KernelManifest {
    /// The name of its PTX entry.
    pub name: String,
    /// The most shared memory that it is launched with, unless the arguments decide that.
    pub shared_bytes: Option<u64>,
    /// What the assembler reported, if there was one.
    pub usage: Option<Usage>,
}

/// What each thread of a kernel uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// Its 32-bit registers.
    pub registers: u32,
    /// Its local memory in bytes, spills included.
    pub stack_bytes: u32,
    /// The bytes that its spill stores write.
    pub spill_store_bytes: u32,
    /// The bytes that its spill loads read.
    pub spill_load_bytes: u32,
}

/// The JSON of a record.
#[derive(Serialize, Deserialize)]
struct Stored {
    name: String,
    doc: String,
    compiler: String,
    written: Vec<String>,
    variants: Vec<VariantManifest>,
}

impl Manifest {
    /// The version of the format that this crate writes and reads.
    pub const FORMAT: u64 = 1;

    /// The function with a name.
    pub fn function(&self, name: &str) -> Result<&FunctionManifest, BundleError> {
        self.position(name).map(|index| &self.functions[index])
    }

    pub(crate) fn position(&self, name: &str) -> Result<usize, BundleError> {
        self.functions.iter().position(|function| function.name == name).ok_or_else(|| {
            let present = self.functions.iter().map(|function| function.name.clone()).collect();
            BundleError::NoFunction { name: name.to_owned(), present }
        })
    }
}

impl FunctionManifest {
    /// The manifest of some programs. Consecutive ones with one signature form one variant.
    pub(crate) fn new(
        name: &str,
        doc: &str,
        programs: &[(&HostCode, &DeviceCode)],
    ) -> Result<Self, BundleError> {
        let target = |&(host, device): &(&HostCode, &DeviceCode)| {
            let kernels = host.kernels.iter().map(|(name, shared_bytes)| KernelManifest {
                name: name.clone(),
                shared_bytes: *shared_bytes,
                usage: device.usage.iter().find(|it| it.0 == *name).map(|it| it.1),
            });
            TargetManifest { arch: device.arch, kernels: kernels.collect() }
        };
        let variants = programs.chunk_by(|a, b| a.0.signature == b.0.signature).map(|programs| {
            let targets = programs.iter().map(target).collect();
            VariantManifest { signature: programs[0].0.signature.clone(), targets }
        });
        let written = programs.iter().flat_map(|it| &it.0.written).unique();
        Self::checked(Stored {
            name: name.to_owned(),
            doc: doc.to_owned(),
            compiler: env!("CARGO_PKG_VERSION").to_owned(),
            written: written.cloned().collect(),
            variants: variants.collect(),
        })
    }

    fn checked(stored: Stored) -> Result<Self, BundleError> {
        let Stored { name, doc, compiler, written, variants } = stored;
        Export::check_name(&name)?;
        export::check_variants(&variants)
            .map_err(|problem| BundleError::Function { name: name.clone(), problem })?;
        let signature = variants[0].signature.clone();
        Ok(FunctionManifest { name, doc, compiler, signature, written, variants })
    }

    /// Each target of each variant, with that variant's index.
    pub fn targets(&self) -> impl Iterator<Item = (usize, &TargetManifest)> {
        let variants = self.variants.iter().enumerate();
        variants.flat_map(|(index, variant)| variant.targets.iter().map(move |it| (index, it)))
    }

    /// A line with the name and the signature of each variant, and then the doc string.
    pub fn description(&self) -> String {
        let lines = self.variants.iter().map(|it| format!("{}{}", self.name, it.signature));
        let text = lines.format("\n").to_string();
        if self.doc.is_empty() { text } else { format!("{text}\n\n{}", self.doc) }
    }

    /// The symbol of its entry that works without TVM-FFI.
    pub fn plain_entry(&self) -> String {
        format!("ferrocute_call_{}", self.name)
    }

    /// The symbol of its TVM-FFI packed function.
    pub fn packed_entry(&self) -> String {
        format!("__tvm_ffi_{}", self.name)
    }
}

/// Where one target's PTX and cubin are. An empty range means that it has no cubin.
#[derive(Clone)]
pub(crate) struct Images {
    pub ptx: Range<usize>,
    pub cubin: Range<usize>,
}

/// The room that a part takes: at least one NUL follows it.
fn padded(length: usize) -> usize {
    (length + 1).next_multiple_of(ALIGN)
}

/// The places of the images among those of all parts, of which the JSON is the first.
fn images(parts: &[Range<usize>]) -> Vec<Images> {
    let (pairs, _) = parts[1..].as_chunks();
    pairs.iter().cloned().map(|[ptx, cubin]| Images { ptx, cubin }).collect()
}

/// One function's record, and where each target's device code is in it.
pub(crate) fn write<'a>(
    function: &FunctionManifest,
    devices: impl Iterator<Item = &'a DeviceCode>,
) -> (Vec<u8>, Vec<Images>) {
    let FunctionManifest { name, doc, compiler, written, variants, .. } = function.clone();
    let json = serde_json::to_vec(&Stored { name, doc, compiler, written, variants });
    let json = json.expect("a manifest is plain data");
    let mut parts = vec![&json[..]];
    devices.for_each(|it| parts.extend([it.ptx.as_bytes(), it.cubin.as_deref().unwrap_or(&[])]));

    let mut record = vec![0; HEADER];
    record.extend(parts.iter().flat_map(|part| (part.len() as u64).to_le_bytes()));
    record.resize(record.len().next_multiple_of(ALIGN), 0);
    let places = parts.iter().map(|part| {
        let start = record.len();
        record.extend_from_slice(part);
        record.resize(start + padded(part.len()), 0);
        start..start + part.len()
    });
    let places: Vec<_> = places.collect();
    let (header, rest) = record.split_at_mut(HEADER);
    let sum = crc32fast::hash(rest).into();
    let words = [Manifest::FORMAT, rest.len() as u64, sum, parts.len() as u64];
    header.copy_from_slice(&[MAGIC, words.map(u64::to_le_bytes).as_flattened()].concat());
    (record, images(&places))
}

/// Reads the section that is at this place in a file.
pub(crate) fn read(
    file: &[u8],
    section: Range<usize>,
    machine: Machine,
) -> Result<(Manifest, Vec<Vec<Images>>), BundleError> {
    let (mut functions, mut images) = (Vec::new(), Vec::new());
    let (mut at, mut names) = (section.start, FxHashSet::default());
    loop {
        let (function, places) = read_record(&file[..section.end.min(file.len())], &mut at)?;
        if !names.insert(function.name.clone()) {
            return Err(damaged(&format!("has two functions named `{}`", function.name)));
        }
        functions.push(function);
        images.push(places);
        if at == section.end {
            return Ok((Manifest { format: Manifest::FORMAT, machine, functions }, images));
        }
    }
}

fn damaged(what: &str) -> BundleError {
    BundleError::Malformed(format!("its manifest {what}"))
}

/// Reads the record at `at`, and moves that past it.
fn read_record(
    file: &[u8],
    at: &mut usize,
) -> Result<(FunctionManifest, Vec<Images>), BundleError> {
    let header = file.get(*at..).and_then(|rest| rest.get(..HEADER)?.strip_prefix(MAGIC));
    let (words, _) = header.ok_or_else(|| damaged("has no valid header"))?.as_chunks();
    let [format, length, sum, count] = std::array::from_fn(|i| u64::from_le_bytes(words[i]));
    if format != Manifest::FORMAT {
        return Err(BundleError::Format { found: format, supported: Manifest::FORMAT });
    }
    let size = |number: u64| number.min(file.len() as u64) as usize;
    let cut = || damaged("is cut short");
    let (start, end) = (*at + HEADER, *at + HEADER + size(length));
    let rest = file.get(start..end).ok_or_else(cut)?;
    if u64::from(crc32fast::hash(rest)) != sum {
        return Err(damaged("is damaged: its checksum does not match"));
    }
    let (lengths, _) = rest.get(..8 * size(count)).ok_or_else(cut)?.as_chunks();
    *at = start + (8 * lengths.len()).next_multiple_of(ALIGN);
    let places = lengths.iter().map(|&length| {
        let (start, length) = (*at, size(u64::from_le_bytes(length)));
        *at += padded(length);
        if *at > end { Err(cut()) } else { Ok(start..start + length) }
    });
    let places: Vec<_> = places.collect::<Result<_, _>>()?;
    let invalid = |problem: &dyn std::fmt::Display| damaged(&format!("is not valid: {problem}"));
    let stored = serde_json::from_slice(&file[places.first().ok_or_else(cut)?.clone()]);
    let function = FunctionManifest::checked(stored.map_err(|it| invalid(&it))?);
    let function = function.map_err(|it| invalid(&it))?;
    if *at != end || places.len() != 1 + 2 * function.targets().count() {
        return Err(damaged("does not list the device code that follows it"));
    }
    Ok((function, images(&places)))
}
