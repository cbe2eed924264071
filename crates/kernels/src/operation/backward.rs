//! Plans the backward pass of an operator, as calls of other operators.

use ferrocute::{Code, Diagnostic};

use super::Operation;

/// One call of a backward pass, as a descriptor declares it.
///
/// The called operator's parameter `dy` gets the gradient of the result, and any other gets the
/// forward call's input, output or option of the same name. An option `NAME_dtype` gets the dtype
/// of the input `NAME` if the call returns that input's gradient.
#[derive(Debug)]
pub struct Gradient {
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
    pub(crate) const fn new(operator: &'static str) -> Self {
        Gradient { operator, input: None, renamed: &[] }
    }
}

/// One call of the backward pass for the gradients of some inputs: the operator that it calls, its
/// arguments, and the inputs whose gradients it returns. That of a broadcast input must still be
/// summed.
///
/// An argument is a name, and whether the value of that name is transposed. A name is `dy`, a
/// parameter of the forward operation, or `NAME_dtype` for an input `NAME`, which stands for None
/// unless that input's gradient is returned.
pub type Step = (&'static str, Vec<(&'static str, bool)>, Vec<&'static str>);

impl Operation {
    /// The calls that give the gradients of the `wanted` inputs.
    pub fn backward(&self, wanted: &[String]) -> Result<Vec<Step>, Diagnostic> {
        let is_wanted = |name: &str| wanted.iter().any(|it| it == name);
        let (mut steps, mut missing) = (Vec::new(), wanted.to_vec());
        for &Gradient { operator, input, renamed } in self.operator().backward {
            let callee = Operation::find_operator(operator).expect("the operator exists");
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
                missing.retain(|it| !results.contains(&it.as_str()));
                steps.push((operator, arguments.collect(), results));
            }
        }
        let Some(name) = missing.first() else { return Ok(steps) };
        let message = format!("{} has no gradient for `{name}`", self.name);
        Err(Diagnostic::new(Code::Unsupported, message))
    }
}
