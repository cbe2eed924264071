//! One descriptor for each of the library's operations, from which every caller is derived.
//!
//! An [`Operation`] names a kernel's parameters and launches it on arguments given by name. That is
//! all that manifests and `ferrocute.kernels` need. If it also has an [`Operator`], then PyTorch,
//! JAX and NumPy can call it: a [`Call`] validates their arrays, says which outputs to allocate,
//! and gives the [`Specialization`] to compile.

mod arguments;
mod backward;
mod call;
mod parameter;
mod shapes;
mod specialization;

use ferrocute::{Diagnostic, Stream};

pub use self::arguments::{Arguments, Constant, Value};
pub use self::backward::{Gradient, Step};
pub use self::call::{Array, Call, CallValue};
pub use self::parameter::{Dimension, Elements, Kind, Leading, Parameter};
pub use self::shapes::{Dimensions, Extent, Extents};
pub use self::specialization::{Specialization, TensorClass};
use crate::{attention, elementwise, gemm, rows};

/// Every operation of the library.
pub static ALL: &[&Operation] = &[
    &gemm::operation::MATMUL,
    &gemm::operation::TENSOR_OP_GEMM,
    &gemm::operation::HOPPER_GEMM,
    &attention::operation::ATTENTION,
    &elementwise::ELEMENTWISE,
    &rows::operation::RMS_NORM,
    &rows::operation::RMS_NORM_BACKWARD,
    &rows::operation::LAYER_NORM,
    &rows::operation::LAYER_NORM_BACKWARD,
    &rows::operation::SOFTMAX,
    &rows::operation::SOFTMAX_BACKWARD,
    &rows::operation::CROSS_ENTROPY,
    &rows::operation::CROSS_ENTROPY_BACKWARD,
];

/// The descriptor of a kernel that can be launched with its arguments given by name.
#[derive(Debug)]
#[non_exhaustive]
pub struct Operation {
    /// Its name in manifests and in `ferrocute.kernels`.
    pub name: &'static str,
    /// What it computes.
    pub doc: &'static str,
    /// Its parameters. An operator takes the inputs and options among them, in this order.
    pub parameters: &'static [Parameter],
    pub(crate) launch: fn(&Arguments<'_>, Stream),
    /// How frameworks call it, if they can.
    pub operator: Option<Operator>,
}

/// An operation as a function of a framework's arrays, which returns new arrays.
#[derive(Debug)]
#[non_exhaustive]
pub struct Operator {
    /// Its name in `torch.ops.ferrocute` and in messages.
    pub name: &'static str,
    /// Whether PyTorch's operator returns a list of all outputs, in place of one tensor.
    pub returns_list: bool,
    /// Whether a caller can provide the result, as `out=`.
    pub takes_out: bool,
    /// Whether a call on a GPU is compiled for the target that `FERROCUTE_ARCH` or `CUTE_DSL_ARCH`
    /// names, if one does. Otherwise it is always compiled for that GPU's newest target.
    pub follows_named_target: bool,
    /// The calls that make up its backward pass. With none, it is not differentiable.
    pub backward: &'static [Gradient],
    /// Chooses the outputs and workspaces of a call whose shapes are valid, the result first.
    pub(crate) outputs: fn(&mut Call) -> Result<(), Diagnostic>,
    /// Sets what the kernel is compiled for: each tensor's class, and the constants that follow
    /// from the shapes.
    pub(crate) specialize: fn(&mut Call),
    /// Whether the tensors of the compiled signature have one symbol for each dimension, in place
    /// of symbols of their own. The kernel then knows the strongest divisibility of each.
    pub(crate) shares_extents: bool,
}

impl Operator {
    /// An operator without a backward pass. Its one output, `out`, has the dtype of the first input.
    pub(crate) const fn new(name: &'static str, specialize: fn(&mut Call)) -> Self {
        Operator {
            name,
            returns_list: false,
            takes_out: false,
            follows_named_target: false,
            backward: &[],
            outputs: |call| {
                call.add_output("out", call.dtype_of(call.operation.parameters[0].name));
                Ok(())
            },
            specialize,
            shares_extents: false,
        }
    }
}

impl Operation {
    /// The operation with this name.
    pub fn find(name: &str) -> Option<&'static Operation> {
        ALL.iter().copied().find(|it| it.name == name)
    }

    /// The operation whose operator has this name.
    pub fn find_operator(name: &str) -> Option<&'static Operation> {
        ALL.iter().copied().find(|it| it.operator.as_ref().is_some_and(|it| it.name == name))
    }

    /// Its operator, which must exist.
    pub fn operator(&self) -> &Operator {
        self.operator.as_ref().expect("only an operator is called")
    }

    /// The parameters that the kernel takes.
    pub fn kernel_parameters(&self) -> impl Iterator<Item = &'static Parameter> + use<> {
        self.parameters.iter().filter(|it| it.is_in_kernel)
    }

    /// The parameters that the operator takes, each with its index among all parameters.
    pub fn operator_parameters(&self) -> impl Iterator<Item = (usize, &'static Parameter)> + use<> {
        self.parameters.iter().enumerate().filter(|(_, it)| it.is_in_operator)
    }

    /// The index of a parameter, which must exist.
    pub fn index_of(&self, name: &str) -> usize {
        let index = self.parameters.iter().position(|it| it.name == name);
        index.unwrap_or_else(|| panic!("`{}` has no parameter `{name}`", self.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_backward_pass_fits_the_operators_that_it_calls() {
        for operation in ALL.iter().filter(|it| it.operator.is_some()) {
            let inputs = operation.operator_parameters().filter(|it| it.1.kind == Kind::Input);
            let steps = inputs.filter_map(|it| operation.backward(&[it.1.name.into()]).ok());
            let steps = Vec::from_iter(steps.flatten());
            assert_eq!(steps.is_empty(), operation.operator().backward.is_empty());
            for (operator, arguments, _) in steps {
                let callee = Operation::find_operator(operator).unwrap();
                for ((_, parameter), (source, _)) in callee.operator_parameters().zip(arguments) {
                    let name = source.trim_end_matches("_dtype");
                    let own =
                        (name != "dy").then(|| operation.parameters[operation.index_of(name)]);
                    let kind = match own.map(|it| it.kind) {
                        Some(Kind::Input) if name != source => Kind::DType,
                        None | Some(Kind::Output) => Kind::Input,
                        Some(kind) => kind,
                    };
                    assert_eq!(parameter.kind, kind, "{}: {source}", operation.name);
                }
            }
        }
    }
}
