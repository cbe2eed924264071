//! The functions that go into a bundle, and the rules that they keep.

use itertools::Itertools;

use crate::{ArgumentSpec, BundleError, DeviceCode, HostCode, Signature, SymbolId};
use crate::{DeviceKind, VariantManifest};

/// One function for [`Bundle::join`](crate::Bundle::join).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Export<'a> {
    /// The `NAME` of `__tvm_ffi_NAME`.
    pub name: &'a str,
    /// What its author says of it.
    pub doc: &'a str,
    /// Its programs. A call runs the first whose signature the arguments match and whose target the
    /// device runs. Consecutive programs with one signature are the targets of one variant.
    pub programs: Vec<(&'a HostCode, &'a DeviceCode)>,
}

impl<'a> Export<'a> {
    /// The most programs of one function: its variants times their targets.
    pub const MAX_PROGRAMS: usize = 1024;

    /// A function with no doc string.
    pub fn new(name: &'a str, programs: Vec<(&'a HostCode, &'a DeviceCode)>) -> Self {
        Export { name, doc: "", programs }
    }

    /// Fails unless a function can have this name.
    pub fn check_name(name: &str) -> Result<(), BundleError> {
        let valid = name.starts_with(|first: char| !first.is_ascii_digit())
            && name.len() <= Signature::MAX_NAME
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            && !["_metadata_", "_doc_"].iter().any(|prefix| name.starts_with(prefix));
        if valid { Ok(()) } else { Err(BundleError::Name(name.to_owned())) }
    }
}

/// Callers convert their arguments before a variant is chosen, so all must take the same kinds.
pub(crate) fn check_variants(variants: &[VariantManifest]) -> Result<(), String> {
    let count: usize = variants.iter().map(|variant| variant.targets.len()).sum();
    if count == 0 || variants.iter().any(|variant| variant.targets.is_empty()) {
        return Err("it has no code".to_owned());
    }
    if count > Export::MAX_PROGRAMS {
        let limit = Export::MAX_PROGRAMS;
        return Err(format!("its variants have {count} targets in all, and the limit is {limit}"));
    }
    let first = form(&variants[0].signature);
    for (number, variant) in (1..).zip(variants) {
        let other = form(&variant.signature);
        if other != first {
            return Err(format!(
                "variant 1 takes {first}, but variant {number} takes {other}; all must agree on \
                 that"
            ));
        }
    }
    Ok(())
}

/// The names and kinds of the arguments that callers pass, and the result.
fn form(signature: &Signature) -> String {
    let passed = signature.passed().map(|it| format!("{}: {}", it.name, kind(&it.spec)));
    let result = signature.result().map(|dtype| format!(" -> {dtype}")).unwrap_or_default();
    format!("({}){result}", passed.format(", "))
}

fn kind(spec: &ArgumentSpec<SymbolId>) -> String {
    #[warn(clippy::wildcard_enum_match_arm)]
    match spec {
        ArgumentSpec::Tensor(tensor) if tensor.device == DeviceKind::Host => "host tensor".into(),
        ArgumentSpec::Tensor(_) => "tensor".into(),
        ArgumentSpec::Pointer(pointer) => format!("*{}", pointer.dtype),
        ArgumentSpec::Scalar(dtype) if dtype.is_float() => "float".into(),
        ArgumentSpec::Scalar(_) | ArgumentSpec::Symbol(_) | ArgumentSpec::Constant(_) => {
            "integer".into()
        }
        ArgumentSpec::Stream(_) => "stream".into(),
        ArgumentSpec::None => "None".into(),
        ArgumentSpec::Tuple(items) => {
            format!("({})", items.iter().filter(|item| item.is_passed()).map(kind).join(", "))
        }
        _ => unreachable!("an unknown kind of argument: {spec:?}"),
    }
}
