//! Plans the backward pass of an operator, as calls of other operators.

use ferrocute::{Code, Diagnostic};

use super::Operation;

/// One call of a backward pass, as a descriptor declares it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Gradient {
    /// The inputs whose gradients it can return, in order. It always returns the first.
    pub inputs: &'static [&'static str],
    /// The name of the operator that it calls.
    pub operator: &'static str,
    /// That operator's arguments. `dy` is the gradient of the result, and any other name is a
    /// parameter of the forward operation. `NAME.T` is such a tensor with its last two dimensions
    /// swapped, and `NAME.dtype` is its dtype if its gradient is returned, and otherwise absent.
    pub arguments: &'static [&'static str],
}

/// The backward pass for the gradients of some inputs.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Backward {
    /// The inputs and outputs that it reads.
    pub saved: Vec<&'static str>,
    /// Its calls.
    pub steps: Vec<Step>,
}

/// One call of a [`Backward`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Step {
    /// The name of the operator that it calls.
    pub operator: &'static str,
    /// Each of [`Gradient::arguments`] without its `.T`, and whether it has one.
    pub arguments: Vec<(&'static str, bool)>,
    /// The inputs whose gradients it returns. That of a broadcast input must still be summed.
    pub results: Vec<&'static str>,
}

impl Operation {
    /// The backward pass that gives the gradients of the `wanted` inputs.
    pub fn backward(&self, wanted: &[String]) -> Result<Backward, Diagnostic> {
        let gradients = self.operator.as_ref().map_or(&[][..], |it| it.backward);
        let is_wanted = |name: &&str| wanted.iter().any(|it| it == name);
        let is_known = |name: &str| gradients.iter().any(|it| it.inputs.contains(&name));
        if let Some(name) = wanted.iter().find(|it| !is_known(it)) {
            let message = format!("{} has no gradient for `{name}`", self.name);
            return Err(Diagnostic::new(Code::Unsupported, message));
        }
        let steps = gradients.iter().filter(|it| it.inputs.iter().any(is_wanted)).map(|gradient| {
            let (first, others) = gradient.inputs.split_at(1);
            let split = |it: &&'static str| (it.trim_end_matches(".T"), it.ends_with(".T"));
            Step {
                operator: gradient.operator,
                arguments: gradient.arguments.iter().map(split).collect(),
                results: first
                    .iter()
                    .copied()
                    .chain(others.iter().copied().filter(is_wanted))
                    .collect(),
            }
        });
        let steps = Vec::from_iter(steps);
        let is_read =
            |name: &&str| steps.iter().flat_map(|it| &it.arguments).any(|it| it.0 == *name);
        let tensors = self.parameters.iter().filter(|it| it.kind.is_tensor());
        Ok(Backward { saved: tensors.map(|it| it.name).filter(is_read).collect(), steps })
    }
}
