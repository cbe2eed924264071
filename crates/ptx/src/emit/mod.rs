//! IR to PTX: the module, and the frame of each kernel.
//!
//! Every register is untyped. A `bool` is a predicate, and an 8-bit value is the low half of a
//! 16-bit register whose high half is unspecified. Global addresses are used as they come, since a
//! device pointer is the same number in the generic and the global space.

/// Writes one instruction. Its arguments are evaluated first and in order, so they may read values.
macro_rules! ins {
    ($emitter:expr, $($format:tt)*) => {
        match format_args!($($format)*) {
            text => $emitter.instruction(text),
        }
    };
}

mod coalesce;
mod control;
mod convert;
mod division;
mod emitter;
mod float;
mod integer;
mod memory;
mod operand;
mod packing;
mod template;
mod usage;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use ferrocute_ir::{Arch, Code, DType, Diagnostic, Kernel, Location, Slot};

use emitter::Emitter;
use operand::Class;

/// The newest PTX version that is emitted. Drivers in use refuse 9.x.
const NEWEST_VERSION: (u8, u8) = (8, 8);

/// The most bytes of parameters that every driver accepts.
const MAX_PARAMETER_BYTES: u32 = 4096;

/// Writes kernels as one PTX module, with the lowest `.version` that they and the target need.
///
/// The same kernels always give the same text, in time linear in their size.
///
/// # Errors
///
/// If a kernel needs something that the target lacks, or exceeds a limit of PTX.
pub fn emit(kernels: &[Kernel], arch: Arch) -> Result<String, Diagnostic> {
    // Parsing refuses an architecture that is known and is no target.
    let version = arch.name().parse::<Arch>()?.ptx_version();
    let mut module = Module { arch, version, files: BTreeMap::new(), formats: BTreeMap::new() };
    let mut names = BTreeSet::new();
    let mut entries = Vec::new();
    for (index, kernel) in kernels.iter().enumerate() {
        check(kernel)?;
        if !names.insert(&kernel.name) {
            let message = format!("two kernels are named {:?}", kernel.name);
            return Err(Diagnostic::new(Code::Value, message));
        }
        entries.extend(entry(&mut module, kernel, index)?);
    }
    entries.insert(0, module.header());
    Ok(entries.concat())
}

fn check(kernel: &Kernel) -> Result<(), Diagnostic> {
    let Kernel { name, function, .. } = kernel;
    let is_identifier = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_');
    if !is_identifier || matches!(&**name, "_" | "vprintf" | "WARP_SZ") {
        return Err(Diagnostic::new(Code::Value, format!("{name:?} cannot name a PTX kernel"))
            .with_help("use a C identifier that PTX does not reserve"));
    }
    if function.parameters().iter().any(|&parameter| function[parameter].dtype == DType::Bool) {
        return Err(Diagnostic::new(Code::Type, format!("kernel {name} has a bool parameter")));
    }
    let bytes = kernel.parameter_bytes();
    if bytes > MAX_PARAMETER_BYTES {
        let message = format!(
            "kernel {name} has {bytes} bytes of parameters, and the limit is {MAX_PARAMETER_BYTES}"
        );
        return Err(Diagnostic::new(Code::Limit, message).with_help("pass the values in a tensor"));
    }
    Ok(())
}

/// A kernel's declarations, and then its instructions.
fn entry(module: &mut Module, kernel: &Kernel, index: usize) -> Result<[String; 2], Diagnostic> {
    let Kernel { name, function, .. } = kernel;
    let mut emitter = Emitter::new(module, function, index);
    emitter.body(kernel);
    if let Some(error) = emitter.error {
        return Err(error);
    }

    let mut text = String::from("\n");
    if emitter.uses_shared {
        let align = kernel.shared_align.max(1);
        _ = writeln!(text, ".extern .shared .align {align} .b8 $shared{index}[];");
    }
    _ = write!(text, ".visible .entry {name}(");
    for (i, Slot { bytes, align }) in kernel.parameter_slots().enumerate() {
        let comma = if i == 0 { "" } else { "," };
        _ = match bytes <= 8 {
            true => write!(text, "{comma}\n\t.param .u{} {name}_param_{i}", bytes * 8),
            false => write!(text, "{comma}\n\t.param .align {align} .b8 {name}_param_{i}[{bytes}]"),
        };
    }
    text.push_str("\n)\n");
    if let Some([x, y, z]) = kernel.block {
        _ = writeln!(text, ".reqntid {x}, {y}, {z}");
    }
    if let Some(blocks) = kernel.min_blocks.filter(|&blocks| blocks > 0) {
        _ = writeln!(text, ".minnctapersm {blocks}");
    }
    if let Some([x, y, z]) = kernel.cluster {
        _ = writeln!(text, ".explicitcluster\n.reqnctapercluster {x}, {y}, {z}");
    }
    text.push_str("{\n");
    for (class, count) in Class::ALL.into_iter().zip(emitter.register_counts) {
        if count > 0 {
            _ = writeln!(text, "\t.reg .{class} {}<{count}>;", class.prefix());
        }
    }
    for &id in &emitter.slots {
        let (align, bytes) = (function[id].align, function[id].bytes.max(1));
        _ = writeln!(text, "\t.local .align {align} .b8 $slot{}[{bytes}];", id.index());
    }
    if emitter.print_bytes > 0 {
        _ = writeln!(text, "\t.local .align 8 .b8 $print[{}];", emitter.print_bytes);
    }
    emitter.text.push_str("}\n");
    Ok([text, emitter.text])
}

/// What the kernels of a module share.
struct Module {
    arch: Arch,
    version: (u8, u8),
    /// The number of each source file, by its base name.
    files: BTreeMap<&'static str, usize>,
    /// The number of each `printf` format.
    formats: BTreeMap<String, usize>,
}

impl Module {
    fn file(&mut self, location: Location) -> usize {
        let next = self.files.len() + 1;
        *self.files.entry(location.file_name()).or_insert(next)
    }

    fn format(&mut self, format: &str) -> usize {
        let next = self.formats.len();
        *self.formats.entry(format.to_owned()).or_insert(next)
    }

    fn header(&self) -> String {
        let (major, minor) = self.version;
        let mut text =
            format!(".version {major}.{minor}\n.target {}\n.address_size 64\n", self.arch);
        for (number, name) in by_number(&self.files) {
            _ = write!(text, ".file {number} \"");
            // PTX strings are ASCII and have no escapes of their own.
            for byte in name.bytes() {
                _ = match byte.is_ascii_alphanumeric() || b" ._-+<>()".contains(&byte) {
                    true => text.write_char(byte.into()),
                    false => write!(text, "%{byte:02X}"),
                };
            }
            text.push_str("\"\n");
        }
        if !self.formats.is_empty() {
            text.push_str(
                ".extern .func (.param .b32 status) \
                 vprintf(.param .b64 format, .param .b64 values);\n",
            );
        }
        for (number, format) in by_number(&self.formats) {
            _ = write!(text, ".global .align 1 .b8 $format{number}[{}] = {{", format.len() + 1);
            for byte in format.bytes() {
                _ = write!(text, "{byte}, ");
            }
            text.push_str("0};\n");
        }
        text
    }
}

fn by_number<K>(numbers: &BTreeMap<K, usize>) -> BTreeMap<usize, &K> {
    numbers.iter().map(|(key, &number)| (number, key)).collect()
}
