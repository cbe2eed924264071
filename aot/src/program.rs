//! The table that tells the runtime about a function's programs.

use ferrocute_ir::DType;
use serde_json::{Value, json};

use crate::manifest::Images;
use crate::native::{Cell, Table};
use crate::runtime::{Name, Program};
use crate::{ArgumentSpec, FunctionManifest, Manifest, SymbolId};

/// The table, and the offset of each program's [`Program`] row.
pub(crate) fn table(function: &FunctionManifest, images: &[Images]) -> (Vec<u8>, Vec<i64>) {
    let mut table = Table::default();
    let (metadata, doc) = (metadata(function), function.description());
    let rows = function.targets().zip(images).map(|((variant, target), images)| {
        let names = target.kernels.iter().map(|it| vec![(Name::Text, Cell::Text(it.name.clone()))]);
        let (kernels, arch) = (table.rows(names), target.arch);
        let numbers = [
            (Program::MetadataLength, metadata.len()),
            (Program::DocLength, doc.len()),
            (Program::UnsignedResult, (function.signature.result() == Some(DType::U64)).into()),
            (Program::Variant, variant + 1),
            (Program::Major, arch.capability().0 as usize),
            (Program::Minor, arch.capability().1 as usize),
            (Program::Specific, arch.is_specific().into()),
            (Program::MaxShared, arch.max_shared_bytes() as usize),
            (Program::Ptx, images.ptx.start),
            (Program::Cubin, if images.cubin.is_empty() { 0 } else { images.cubin.start }),
            (Program::KernelCount, target.kernels.len()),
        ];
        let mut row = vec![
            (Program::Name, Cell::Text(function.name.clone())),
            (Program::Metadata, Cell::At(table.text(&metadata))),
            (Program::Doc, Cell::At(table.text(&doc))),
            (Program::Arch, Cell::Text(arch.name().to_owned())),
            (Program::Kernels, Cell::At(kernels)),
        ];
        row.extend(numbers.map(|(field, number)| (field, Cell::Number(number as i64))));
        table.rows([row])
    });
    let rows = rows.collect();
    (table.bytes, rows)
}

/// What `__tvm_ffi__metadata_NAME` returns.
fn metadata(function: &FunctionManifest) -> String {
    let signature = &function.signature;
    let parameters = schemas(signature.arguments().iter().map(|argument| &argument.spec));
    let result = schema(&signature.result().map_or(ArgumentSpec::None, ArgumentSpec::Scalar));
    // Keys are in alphabetical order, so serde_json's `preserve_order` feature changes nothing.
    let schema = json!({
        "named_args": { "params": parameters, "return": [result] },
        "type": "ffi.Function",
    });
    let metadata = json!({
        "ferrocute_format": Manifest::FORMAT,
        "signature": signature.to_string(),
        "type_schema": schema.to_string(),
        "variants": function.variants.iter().map(|it| it.signature.to_string()).collect::<Vec<_>>(),
    });
    metadata.to_string()
}

fn schemas<'s>(specs: impl Iterator<Item = &'s ArgumentSpec<SymbolId>>) -> Vec<Value> {
    specs.filter(|spec| spec.is_passed()).map(schema).collect()
}

fn schema(spec: &ArgumentSpec<SymbolId>) -> Value {
    #[warn(clippy::wildcard_enum_match_arm)]
    let name = match spec {
        ArgumentSpec::Tensor(_) => "DLTensor*",
        ArgumentSpec::Pointer(_) | ArgumentSpec::Stream(_) => "void*",
        ArgumentSpec::Scalar(DType::Bool) => "bool",
        ArgumentSpec::Scalar(dtype) if dtype.is_float() => "float",
        ArgumentSpec::Scalar(_) | ArgumentSpec::Symbol(_) | ArgumentSpec::Constant(_) => "int",
        ArgumentSpec::None => "None",
        ArgumentSpec::Tuple(items) => {
            return json!({ "args": schemas(items.iter()), "type": "Tuple" });
        }
        _ => unreachable!("an unknown kind of argument: {spec:?}"),
    };
    json!({ "type": name })
}
