//! The declaration of an operation's parameters.

use ferrocute::DType;

/// What a parameter takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A tensor that is read.
    Input,
    /// A tensor that is written.
    Output,
    /// A tensor that is written, and whose contents matter neither before nor after.
    Workspace,
    /// An `f32` that can change from call to call.
    Float,
    /// An `i64` that can change from call to call.
    Integer,
    /// A truth value that the kernel is compiled for.
    Bool,
    /// A word that the kernel is compiled for.
    Text,
    /// A dtype that the kernel is compiled for.
    DType,
    /// An integer or a list that the kernel is compiled for.
    Constant,
    /// A function of some scalars, which is traced as a part of the kernel.
    ScalarFunction,
    /// A function of a vector, which is traced as a part of the kernel.
    VectorFunction,
}

impl Kind {
    /// Whether it is a tensor.
    pub const fn is_tensor(self) -> bool {
        matches!(self, Kind::Input | Kind::Output | Kind::Workspace)
    }

    /// Whether it is a [`Constant`](super::Constant) that the kernel is compiled for.
    pub fn is_constant(self) -> bool {
        matches!(self, Kind::Bool | Kind::Text | Kind::DType | Kind::Constant)
    }
}

/// How many of an array's leading dimensions make up the first mode of the kernel's tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leading {
    /// Exactly one.
    Single,
    /// Any number, which are merged in row-major order.
    Merged,
    /// One or none. An input that lacks it, or has an extent of 1, is broadcast.
    Broadcast,
}

/// A named extent, which must be equal in all tensors that have it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimension {
    /// How shapes are written with it, such as `K`.
    pub symbol: &'static str,
    /// What differs if two tensors disagree, such as "inner extents".
    pub plural: &'static str,
}

/// The dtypes that a tensor can have.
#[derive(Clone, Copy, Debug)]
pub enum Elements {
    /// The dtypes that pass a test, and the words for them.
    Where(&'static str, fn(DType) -> bool),
    /// The dtype of the named parameter.
    Like(&'static str),
}

impl Elements {
    pub(crate) const ANY: Self = Self::Where("any dtype", |_| true);
    pub(crate) const HALVES: Self =
        Self::Where("f16 or bf16", |it| matches!(it, DType::F16 | DType::BF16));
    pub(crate) const FLOATS: Self =
        Self::Where("f16, bf16 or f32", |it| matches!(it, DType::F16 | DType::BF16 | DType::F32));
}

/// One parameter of an operation.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Parameter {
    /// Its name in manifests, in `ferrocute.kernels` and in PyTorch's schema.
    pub name: &'static str,
    /// Its name in `ferrocute.ops`, and so in an operator's messages.
    pub label: &'static str,
    /// What it takes.
    pub kind: Kind,
    /// Whether it can be left out.
    pub is_optional: bool,
    /// Whether the kernel takes it. Otherwise it only tells the operator which outputs to make.
    pub is_in_kernel: bool,
    /// Whether the operator's caller passes it.
    pub is_in_operator: bool,
    /// A tensor's modes, as the kernel sees them.
    pub shape: &'static [Dimension],
    /// How an array's leading dimensions become the first of those modes.
    pub leading: Leading,
    /// A tensor's dtypes.
    pub elements: Elements,
    /// For an output, an input and two dimensions. If the second of those has the larger stride in
    /// the input, it has in a new output of PyTorch's too.
    pub strides_like: Option<(&'static str, [usize; 2])>,
}

impl Parameter {
    /// A required parameter. An operator's caller passes it unless the kernel writes it.
    pub(crate) const fn new(name: &'static str, kind: Kind) -> Self {
        Parameter {
            name,
            label: name,
            kind,
            is_optional: false,
            is_in_kernel: true,
            is_in_operator: !matches!(kind, Kind::Output | Kind::Workspace),
            shape: &[],
            leading: Leading::Single,
            elements: Elements::ANY,
            strides_like: None,
        }
    }

    /// An optional parameter that only the kernel takes.
    pub(crate) const fn kernel_option(name: &'static str, kind: Kind) -> Self {
        Parameter { is_in_operator: false, ..Parameter::new(name, kind).optional() }
    }

    /// An optional parameter that only the operator takes.
    pub(crate) const fn operator_option(name: &'static str, kind: Kind) -> Self {
        Parameter { is_in_kernel: false, ..Parameter::new(name, kind).optional() }
    }

    /// For an option `NAME_dtype` or `dtype`, the name before that.
    pub(super) fn dtype_of(&self) -> Option<&'static str> {
        Some(self.name.strip_suffix("dtype")?.trim_end_matches('_'))
    }

    pub(crate) const fn optional(self) -> Self {
        Parameter { is_optional: true, ..self }
    }

    pub(crate) const fn labelled(self, label: &'static str) -> Self {
        Parameter { label, ..self }
    }

    pub(crate) const fn shaped(self, leading: Leading, shape: &'static [Dimension]) -> Self {
        Parameter { leading, shape, ..self }
    }

    pub(crate) const fn holding(self, elements: Elements) -> Self {
        Parameter { elements, ..self }
    }
}
