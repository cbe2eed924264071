//! Signatures as text: `(x: f16[m, k]:[k, 1] align 16, scale: f32) -> i32 where k % 8 == 0`.

use std::fmt;

use crate::{
    ArgumentSpec, DeviceKind, Extent, Signature, StreamSpec, Stride, SymbolId, Width, element_bytes,
};
use ferrocute_ir::DType;

fn list<T>(items: &[T], show: impl Fn(&T) -> String) -> String {
    items.iter().map(show).collect::<Vec<_>>().join(", ")
}

fn placement(dtype: DType, alignment: u64, device: DeviceKind) -> String {
    let mut text = String::new();
    if alignment != element_bytes(dtype) {
        text += &format!(" align {alignment}");
    }
    if device == DeviceKind::Host {
        text += " on host";
    }
    text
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
                factor.into_iter().chain(names).collect::<Vec<_>>().join("*")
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
        let mut separator = " where ";
        for symbol in &self.symbols {
            if symbol.width == Width::I64 {
                write!(f, "{separator}{}: i64", symbol.name)?;
                separator = ", ";
            }
            if symbol.divisibility != 1 {
                write!(f, "{separator}{} % {} == 0", symbol.name, symbol.divisibility)?;
                separator = ", ";
            }
        }
        Ok(())
    }
}
