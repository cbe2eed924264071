//! Plans the backward pass of an operator, as calls of other operators.

use ferrocute::{Code, Diagnostic};

use super::Operation;

/// One call of a backward pass, as a descriptor declares it.
///
/// The called operator's parameter `dy` gets the gradient of the result, and any other gets the
/// forward call's input, output or option of the same name. An option `NAME_dtype` gets the dtype
/// of the input `NAME` if the call returns that input's gradient.
#[derive(Debug)]
pub(crate) struct Gradient {
    /// The name of the operator that it calls.
    pub operator: &'static str,
    /// The one input whose gradient it returns. With none, it returns the gradients for its options
    /// `NAME_dtype` in their order: always the first, and the others if they are wanted.
    pub input: Option<&'static str>,
    /// The parameters that get a value of another name. `NAME.T` is a tensor with its last two
    /// dimensions swapped.
    pub renamed: &'static [(&'static str, &'static str)],
}

impl Gradient {
    pub const fn new(operator: &'static str) -> Self {
        Gradient { operator, input: None, renamed: &[] }
    }
}

/// One call of the backward pass for the gradients of some inputs.
#[derive(Debug)]
#[non_exhaustive]
pub struct Step {
    /// The name of the operator that it calls.
    pub operator: &'static str,
    /// The name of each argument's value, and whether that is transposed. A name is `dy`, a
    /// parameter of the forward operation, or `NAME_dtype` for an input `NAME`, which stands for
    /// None unless that is among the results.
    pub arguments: Vec<(&'static str, bool)>,
    /// The inputs whose gradients it returns. That of a broadcast input must still be summed.
    pub results: Vec<&'static str>,
}

impl Operation {
    /// Whether its operator has a backward pass.
    pub fn is_differentiable(&self) -> bool {
        self.operator.as_ref().is_some_and(|it| !it.backward.is_empty())
    }

    /// The calls that give the gradients of the `wanted` inputs.
    pub fn backward(&self, wanted: &[String]) -> Result<Vec<Step>, Diagnostic> {
        let is_wanted = |name: &str| wanted.iter().any(|it| it == name);
        let mut steps = Vec::new();
        for &Gradient { operator, input, renamed } in
            self.operator.iter().flat_map(|it| it.backward)
        {
            let (callee, _) = Operation::find_operator(operator).expect("the operator exists");
            let parameters = || callee.operator_parameters().map(|it| it.1);
            let typed = parameters().filter_map(|it| it.dtype_of()).filter(|it| !it.is_empty());
            let results = input.into_iter().chain(typed).enumerate();
            let results =
                Vec::from_iter(results.filter(|it| it.0 == 0 || is_wanted(it.1)).map(|it| it.1));
            let arguments = parameters().map(|parameter| {
                let other = renamed.iter().find(|it| it.0 == parameter.name);
                let name = other.map_or(parameter.name, |it| it.1);
                (name.trim_end_matches(".T"), name.ends_with(".T"))
            });
            if results.iter().any(|it| is_wanted(it)) {
                steps.push(Step { operator, arguments: arguments.collect(), results });
            }
        }
        let is_missing =
            |name: &&String| steps.iter().all(|it| !it.results.contains(&name.as_str()));
        match wanted.iter().find(is_missing) {
            Some(name) => {
                let message = format!("{} has no gradient for `{name}`", self.name);
                Err(Diagnostic::new(Code::Unsupported, message))
            }
            None => Ok(steps),
        }
    }
}
