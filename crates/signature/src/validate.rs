//! The rules that every signature keeps, whether it was built or read from a bundle.

use ferrocute_ir::DType;
use rustc_hash::FxHashSet;

use crate::{ArgumentSpec, Extent, Signature, Stride, Symbol, SymbolId, TensorSpec};

/// Why some promises do not make a signature.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SignatureError {
    /// Something is wrong with one argument.
    #[error("argument `{argument}`: {problem}")]
    Argument {
        /// The argument's name.
        argument: String,
        /// What is wrong.
        problem: String,
    },
    /// Something is wrong with one symbolic integer.
    #[error("symbolic integer `{symbol}`: {problem}")]
    Symbol {
        /// The symbol's name.
        symbol: String,
        /// What is wrong.
        problem: String,
    },
    /// A text is not a signature.
    #[error("{problem}")]
    Syntax {
        /// Where in the text, in bytes.
        offset: usize,
        /// What is wrong.
        problem: String,
    },
    /// A stride order does not rank the modes.
    #[error("the stride order {order:?} is not a permutation of 0..{rank}, the tensor's modes")]
    StrideOrder {
        /// The order that was given.
        order: Vec<usize>,
        /// The tensor's rank.
        rank: usize,
    },
}

const MAX_ALIGNMENT: u64 = 1 << 30;

/// Returns a formatted problem unless a condition holds.
macro_rules! ensure {
    ($condition:expr, $($problem:tt)+) => {
        if !$condition {
            return Err(format!($($problem)+));
        }
    };
}

pub(crate) fn too_deep() -> String {
    format!("tuples are nested more than {} deep", Signature::MAX_DEPTH)
}

pub(crate) fn check(signature: &Signature) -> Result<(), SignatureError> {
    let mut checker = Checker { symbols: &signature.symbols, used: 0, values: 0 };
    let mut names = FxHashSet::default();
    for argument in &signature.arguments {
        let blame = |problem| SignatureError::Argument { argument: argument.name.clone(), problem };
        check_name(&argument.name).map_err(blame)?;
        if !names.insert(&argument.name) {
            return Err(blame("two arguments have this name".to_owned()));
        }
        checker.argument(&argument.spec, 0).map_err(blame)?;
    }
    for (index, symbol) in signature.symbols.iter().enumerate() {
        let blame = |problem| SignatureError::Symbol { symbol: symbol.name.clone(), problem };
        check_symbol(symbol).map_err(blame)?;
        if index >= checker.used {
            return Err(blame("no argument uses it".to_owned()));
        }
    }
    Ok(())
}

fn check_name(name: &str) -> Result<(), String> {
    let limit = Signature::MAX_NAME;
    let is_valid = (1..=limit).contains(&name.len()) && !name.chars().any(char::is_control);
    ensure!(is_valid, "a name must have 1 to {limit} bytes and no control characters");
    Ok(())
}

fn check_symbol(symbol: &Symbol) -> Result<(), String> {
    check_name(&symbol.name)?;
    let (given, limit) = (symbol.divisibility, symbol.width.dtype().range().1 as u64);
    ensure!((1..=limit).contains(&given), "its divisibility is {given}, not from 1 to {limit}");
    Ok(())
}

fn check_alignment(alignment: u64, dtype: DType) -> Result<(), String> {
    let element = u64::from(dtype.bytes());
    if !alignment.is_power_of_two() || !(element..=MAX_ALIGNMENT).contains(&alignment) {
        return Err(format!(
            "its alignment is {alignment} bytes, not a power of two from {element} (one element) \
             to {MAX_ALIGNMENT}"
        ));
    }
    Ok(())
}

struct Checker<'a> {
    symbols: &'a [Symbol],
    /// How many symbols have been seen so far.
    used: usize,
    values: usize,
}

impl Checker<'_> {
    fn symbol(&mut self, symbol: SymbolId) -> Result<(), String> {
        let (index, limit) = (symbol.index(), Signature::MAX_SYMBOLS);
        ensure!(index < limit, "the signature has more than {limit} symbolic integers");
        let is_in_order = index < self.symbols.len() && index <= self.used;
        ensure!(is_in_order, "symbol {index} is not declared in order of first use");
        self.used = self.used.max(index + 1);
        Ok(())
    }

    fn argument(&mut self, spec: &ArgumentSpec<SymbolId>, depth: usize) -> Result<(), String> {
        self.values += 1;
        let limit = Signature::MAX_VALUES;
        ensure!(self.values <= limit, "the function takes more than {limit} values");
        match spec {
            ArgumentSpec::Tensor(tensor) => self.tensor(tensor),
            ArgumentSpec::Pointer(pointer) => check_alignment(pointer.alignment, pointer.dtype),
            ArgumentSpec::Scalar(dtype) if dtype.converts_by_bits() => {
                let wide = if dtype.is_float() { "f32" } else { "i32" };
                Err(format!("a number cannot be passed as {dtype}; pass an {wide} and convert it"))
            }
            ArgumentSpec::Symbol(symbol) => self.symbol(*symbol),
            ArgumentSpec::Tuple(_) if depth == Signature::MAX_DEPTH => Err(too_deep()),
            ArgumentSpec::Tuple(items) => {
                items.iter().try_for_each(|item| self.argument(item, depth + 1))
            }
            _ => Ok(()),
        }
    }

    fn tensor(&mut self, tensor: &TensorSpec<SymbolId>) -> Result<(), String> {
        let (rank, strides, limit) =
            (tensor.shape.len(), tensor.strides.len(), Signature::MAX_RANK);
        ensure!(rank <= limit, "it has {rank} modes, and the limit is {limit}");
        ensure!(strides == rank, "it has {rank} extents but {strides} strides");
        check_alignment(tensor.alignment, tensor.dtype)?;
        let mut elements = 1_i64;
        for (mode, extent) in tensor.shape.iter().enumerate() {
            match *extent {
                Extent::Symbol(symbol) => self.symbol(symbol)?,
                Extent::Static(extent) => {
                    ensure!(extent >= 0, "shape[{mode}] is {extent}, which is negative");
                    elements = elements
                        .checked_mul(extent.max(1))
                        .ok_or("the product of its extents does not fit 64 bits")?;
                }
            }
        }
        for (mode, stride) in tensor.strides.iter().enumerate() {
            match stride {
                Stride::Static(_) => {}
                Stride::Symbol(symbol) => self.symbol(*symbol)?,
                Stride::Product { factor, symbols } => {
                    let is_own = |&symbol| tensor.shape.contains(&Extent::Symbol(symbol));
                    let counted = (1..=rank).contains(&symbols.len());
                    let is_product = *factor >= 0 && counted && symbols.iter().all(is_own);
                    ensure!(is_product, "strides[{mode}] is not a product of its extents");
                }
            }
        }
        if tensor.dtype.is_packed() { self.packing(tensor) } else { Ok(()) }
    }

    /// Each row must start a byte and end one.
    fn packing(&self, tensor: &TensorSpec<SymbolId>) -> Result<(), String> {
        let reason = format!("two elements of {} share a byte", tensor.dtype);
        let packed = tensor.packed_mode().ok_or(format!("{reason}, so a mode needs stride 1"))?;
        let is_even =
            |symbol: &SymbolId| self.symbols[symbol.index()].divisibility.is_multiple_of(2);
        for (mode, (extent, stride)) in tensor.shape.iter().zip(&tensor.strides).enumerate() {
            let is_whole = match (extent, stride) {
                (Extent::Static(extent), _) if mode == packed => extent % 2 == 0,
                (Extent::Symbol(symbol), _) if mode == packed => is_even(symbol),
                (Extent::Static(1), _) => true,
                (_, Stride::Static(stride)) => stride % 2 == 0,
                (_, Stride::Symbol(symbol)) => is_even(symbol),
                (_, Stride::Product { factor, symbols }) => {
                    factor % 2 == 0 || symbols.iter().any(is_even)
                }
            };
            let part = if mode == packed { "shape" } else { "strides" };
            let rule = "must be even, or a symbol that is divisible by 2";
            ensure!(is_whole, "{reason}, so {part}[{mode}] {rule}");
        }
        Ok(())
    }
}
