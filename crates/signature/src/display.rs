//! Signatures as text: `(x: f16[m, k]:[k, 1] align 16, scale: f32) -> i32 where k % 8 == 0`.

use std::fmt;

use ferrocute_ir::DType;
use itertools::Itertools;

use crate::{
    ArgumentSpec, DeviceKind, Extent, Signature, StreamSpec, Stride, Symbol, SymbolId, Width,
};

fn list<T>(items: &[T], show: impl Fn(&T) -> String) -> String {
    items.iter().map(show).join(", ")
}

fn placement(dtype: DType, alignment: u64, device: DeviceKind) -> String {
    let align = (alignment != dtype.bytes().into()).then(|| format!(" align {alignment}"));
    align.unwrap_or_default() + if device == DeviceKind::Host { " on host" } else { "" }
}

impl Signature {
    fn symbol_name(&self, symbol: SymbolId) -> String {
        self.symbols[symbol.index()].name.clone()
    }

    /// Formats a stride with the names of this signature's symbols, as in `4*k`.
    pub fn show_stride(&self, stride: &Stride<SymbolId>) -> String {
        match stride {
            Stride::Static(stride) => stride.to_string(),
            Stride::Symbol(symbol) => self.symbol_name(*symbol),
            Stride::Product { factor, symbols } => {
                let factor = (*factor != 1).then(|| factor.to_string());
                let names = symbols.iter().map(|&symbol| self.symbol_name(symbol));
                factor.into_iter().chain(names).join("*")
            }
        }
    }

    /// Formats an argument with the names of this signature's symbols, as in `f32[n]:[1]`.
    pub fn show(&self, spec: &ArgumentSpec<SymbolId>) -> String {
        match spec {
            ArgumentSpec::Tensor(tensor) => {
                let shape = list(&tensor.shape, |extent| match *extent {
                    Extent::Static(extent) => extent.to_string(),
                    Extent::Symbol(symbol) => self.symbol_name(symbol),
                });
                let strides = list(&tensor.strides, |stride| self.show_stride(stride));
                let placement = placement(tensor.dtype, tensor.alignment, tensor.device);
                format!("{}[{shape}]:[{strides}]{placement}", tensor.dtype)
            }
            ArgumentSpec::Pointer(pointer) => {
                let placement = placement(pointer.dtype, pointer.alignment, pointer.device);
                format!("*{}{placement}", pointer.dtype)
            }
            ArgumentSpec::Scalar(dtype) => dtype.to_string(),
            ArgumentSpec::Symbol(symbol) => self.symbol_name(*symbol),
            ArgumentSpec::Stream(StreamSpec::Explicit) => "stream".to_owned(),
            ArgumentSpec::Stream(StreamSpec::Environment) => "environment stream".to_owned(),
            ArgumentSpec::None => "None".to_owned(),
            ArgumentSpec::Constant(value) => value.to_string(),
            ArgumentSpec::Tuple(items) => format!("({})", list(items, |item| self.show(item))),
        }
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let arguments = list(&self.arguments, |argument| {
            format!("{}: {}", argument.name, self.show(&argument.spec))
        });
        write!(f, "({arguments})")?;
        if let Some(result) = self.result {
            write!(f, " -> {result}")?;
        }
        let constraints = self.symbols.iter().flat_map(|Symbol { name, divisibility, width }| {
            let wide = (*width == Width::I64).then(|| format!("{name}: i64"));
            [wide, (*divisibility != 1).then(|| format!("{name} % {divisibility} == 0"))]
        });
        let constraints = constraints.flatten().join(", ");
        if constraints.is_empty() { Ok(()) } else { write!(f, " where {constraints}") }
    }
}
