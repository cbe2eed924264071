//! `ferrocute inspect`, which shows what a bundle holds.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use ferrocute_aot::DeviceCode;
use serde_json::{Value, json};

use super::{fact, printable};
use crate::load::{Bundle, FunctionManifest, KernelManifest};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A .so, a .a or a .o
    bundle: PathBuf,
    /// Print its manifest as JSON
    #[arg(long, conflicts_with = "ptx")]
    json: bool,
    /// Print its PTX
    #[arg(long)]
    ptx: bool,
}

/// Each function, with the device code of each of its targets.
type Functions<'a> = [(&'a FunctionManifest, Vec<DeviceCode>)];

pub(super) fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let bundle = Bundle::read(&arguments.bundle)?;
    let manifest = bundle.manifest();
    let functions = manifest.functions.iter().map(|it| Ok((it, bundle.device_codes(&it.name)?)));
    let functions = functions.collect::<Result<Vec<_>>>()?;
    if arguments.ptx {
        return ptx(&functions, out);
    }
    if arguments.json {
        let report = with_sizes(serde_json::to_value(manifest)?, &functions);
        return Ok(writeln!(out, "{report:#}")?);
    }
    let form = if bundle.object().is_some() { "object file" } else { "shared library" };
    fact(out, "bundle", format!("{form} for {}, format {}", manifest.machine, manifest.format))?;
    functions.iter().try_for_each(|(function, codes)| table(function, codes, out))
}

fn ptx(functions: &Functions, out: &mut dyn Write) -> Result<()> {
    let is_one = matches!(functions, [(_, codes)] if codes.len() == 1);
    for (function, codes) in functions {
        for ((variant, _), code) in function.targets().zip(codes) {
            if !is_one {
                writeln!(out, "// {}, variant {}, for {}", function.name, variant + 1, code.arch)?;
            }
            write!(out, "{}", printable(&code.ptx))?;
        }
    }
    Ok(())
}

fn with_sizes(mut report: Value, functions: &Functions) -> Value {
    for (index, (function, codes)) in functions.iter().enumerate() {
        let (entry, mut codes) = (&mut report["functions"][index], codes.iter());
        entry["declaration"] = json!(format!("{}{}", function.name, function.signature));
        for (index, variant) in function.variants.iter().enumerate() {
            let entry = &mut entry["variants"][index];
            entry["declaration"] = json!(format!("{}{}", function.name, variant.signature));
            for (index, code) in (0..variant.targets.len()).zip(&mut codes) {
                let entry = &mut entry["targets"][index];
                entry["ptx_bytes"] = json!(code.ptx.len());
                entry["cubin_bytes"] = json!(code.cubin.as_ref().map(Vec::len));
            }
        }
    }
    report
}

fn table(function: &FunctionManifest, codes: &[DeviceCode], out: &mut dyn Write) -> Result<()> {
    let FunctionManifest { name, doc, compiler, written, variants, .. } = function;
    writeln!(out)?;
    fact(out, "function", name)?;
    (0..)
        .zip(doc.lines())
        .try_for_each(|(n, line)| fact(out, if n == 0 { "doc" } else { "" }, line))?;
    fact(out, "writes", if written.is_empty() { "nothing".into() } else { written.join(", ") })?;
    fact(out, "compiler", format!("Ferrocute {compiler}"))?;
    let mut codes = codes.iter();
    for (number, variant) in (1..).zip(variants) {
        fact(out, &format!("variant {number}"), format!("{name}{}", variant.signature))?;
        let heading =
            ["target", "PTX", "cubin", "registers", "shared", "stack", "spills", "kernel"];
        row(out, &heading.map(String::from))?;
        for (target, code) in variant.targets.iter().zip(&mut codes) {
            let cubin = code.cubin.as_ref().map_or("none".to_owned(), |it| it.len().to_string());
            let mut start = [code.arch.to_string(), code.ptx.len().to_string(), cubin];
            if target.kernels.is_empty() {
                row(out, &[&start[..], &["-"; 5].map(String::from)].concat())?;
            }
            for kernel in &target.kernels {
                row(out, &[&std::mem::take(&mut start)[..], &cells(kernel)].concat())?;
            }
        }
    }
    Ok(())
}

/// Spills are the bytes stored and then the bytes loaded.
fn cells(KernelManifest { name, shared_bytes, usage, .. }: &KernelManifest) -> [String; 5] {
    let known = usage.map(|it| {
        let spills = format!("{}+{}", it.spill_store_bytes, it.spill_load_bytes);
        [it.registers.to_string(), it.stack_bytes.to_string(), spills]
    });
    let [registers, stack, spills] = known.unwrap_or_else(|| ["?"; 3].map(String::from));
    let shared = shared_bytes.map_or("varies".to_owned(), |bytes| bytes.to_string());
    [registers, shared, stack, spills, printable(name)]
}

fn row(out: &mut dyn Write, cells: &[String]) -> Result<()> {
    let [target, numbers @ .., kernel] = cells else { unreachable!("a row has eight cells") };
    let numbers: String = numbers.iter().map(|cell| format!(" {cell:>9}")).collect();
    Ok(writeln!(out, "  {target:<7}{numbers}  {kernel}")?)
}
