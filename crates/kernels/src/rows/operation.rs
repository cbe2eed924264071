//! The descriptors of the row kernels.

use ferrocute::prelude::*;
use ferrocute::{Code, Diagnostic};

use super::{Gradients, Home, Labels, Launch, Losses, Plan, float, length_class, workspace_rows};
use crate::operation::Kind::{Input, Output};
use crate::operation::*;

const ROWS: Dimension = Dimension { symbol: "rows", plural: "rows" };
const COLUMNS: Dimension = Dimension { symbol: "columns", plural: "columns" };
/// The extent of a single number.
const ONE: Dimension = Dimension { symbol: "1", plural: "sizes" };
const TEAMS: Dimension = Dimension { symbol: "at least 2", ..ROWS };

const fn floats(name: &'static str, kind: Kind, shape: &'static [Dimension]) -> Parameter {
    Parameter::new(name, kind).shaped(Leading::Merged, shape).holding(Elements::FLOATS)
}

const fn matrix(name: &'static str, kind: Kind) -> Parameter {
    floats(name, kind, &[ROWS, COLUMNS])
}

const fn by_row(name: &'static str, kind: Kind) -> Parameter {
    floats(name, kind, &[ROWS])
}

const fn by_column(name: &'static str, kind: Kind) -> Parameter {
    floats(name, kind, &[]).shaped(Leading::Single, &[COLUMNS]).optional()
}

/// An input of the backward kernel, as an optional output of the forward one.
const fn saved(input: Parameter) -> Parameter {
    Parameter { kind: Output, is_in_operator: false, ..input.optional() }
}

const X: Parameter = matrix("x", Input).labelled("input");
const DY: Parameter = matrix("dy", Input);
const OUT: Parameter = matrix("out", Output);
const DX: Parameter = matrix("dx", Output);
const WEIGHT: Parameter = by_column("weight", Input);
const BIAS: Parameter = by_column("bias", Input);
const DWEIGHT: Parameter = by_column("dweight", Output);
const DBIAS: Parameter = by_column("dbias", Output);
const MEAN: Parameter = by_row("mean", Input);
const RSTD: Parameter = by_row("rstd", Input);
const MAX: Parameter = by_row("max", Input);
const LOG_SUM: Parameter = by_row("log_sum", Input);
const DIVISOR: Parameter = floats("divisor", Input, &[ONE]).optional();
const DLOSS: Parameter = floats("dy", Input, &[Dimension { symbol: "rows or 1", ..ROWS }]);
const WORKSPACE: Parameter = floats("workspace", Kind::Workspace, &[TEAMS, COLUMNS])
    .holding(Elements::Where("f32", |it| it == DType::F32))
    .optional();
const EPS: Parameter = Parameter::new("eps", Kind::Float);
/// A backward operator takes all options of its forward one, of which `rstd` has made this one
/// moot.
const UNUSED_EPS: Parameter = Parameter::operator_option("eps", Kind::Float);
const LABELS: Parameter = by_row("labels", Input)
    .holding(Elements::Where("integers", DType::is_integer))
    .labelled("target");
const IGNORE: Parameter = Parameter::new("ignore_index", Kind::Integer).optional();
const SMOOTHING: Parameter = Parameter::new("label_smoothing", Kind::Float).optional();
const REDUCTION: Parameter = Parameter::operator_option("reduction", Kind::Text);
const DTYPE: Parameter = Parameter::operator_option("dtype", Kind::DType);
// The dtype of a gradient asks for that gradient.
const X_DTYPE: Parameter = Parameter::operator_option("x_dtype", Kind::DType);
const W_DTYPE: Parameter = Parameter::operator_option("weight_dtype", Kind::DType);
const B_DTYPE: Parameter = Parameter::operator_option("bias_dtype", Kind::DType);
const LONGEST: Parameter = Parameter::kernel_option("longest", Kind::Constant);
const PLAN: Parameter = Parameter::kernel_option("plan", Kind::Constant);

pub(crate) static RMS_NORM: Operation = Operation {
    name: "rms_norm",
    doc: "Launches `out = x * rstd * weight`, where each row's `rstd` is `1 / sqrt(mean(x²) + eps)`.",
    parameters: &[X, WEIGHT, EPS, OUT, saved(RSTD), LONGEST, PLAN],
    launch: |it, stream| {
        let ([x, out], weight) = (it.tensors(["x", "out"]), it.optional("weight"));
        super::rms_norm(x, weight, eps(it), out, it.optional("rstd"), launch(it, stream));
    },
    operator: operator("rms_norm", forward_outputs, &[Gradient::new("rms_norm_backward")]),
};

pub(crate) static RMS_NORM_BACKWARD: Operation = Operation {
    name: "rms_norm_backward",
    doc: "Launches the gradients of `rms_norm`. `dweight` needs a `Float32` workspace, best of \
          `workspace_rows` rows.",
    parameters: &[
        DY, X, WEIGHT, RSTD, DX, DWEIGHT, WORKSPACE, UNUSED_EPS, X_DTYPE, W_DTYPE, LONGEST, PLAN,
    ],
    launch: |it, stream| {
        let ([dy, x, rstd, dx], weight) =
            (it.tensors(["dy", "x", "rstd", "dx"]), it.optional("weight"));
        super::rms_norm_backward(dy, x, weight, rstd, dx, gradients(it), launch(it, stream));
    },
    operator: operator("rms_norm_backward", backward_outputs, &[]),
};

pub(crate) static LAYER_NORM: Operation = Operation {
    name: "layer_norm",
    doc: "Launches `out = (x - mean) * rstd * weight + bias`; `rstd` is `1 / sqrt(variance + eps)`.",
    parameters: &[X, WEIGHT, BIAS, EPS, OUT, saved(MEAN), saved(RSTD), LONGEST, PLAN],
    launch: |it, stream| {
        let [x, out] = it.tensors(["x", "out"]);
        let [weight, bias, mean, rstd] = ["weight", "bias", "mean", "rstd"].map(|n| it.optional(n));
        super::layer_norm(x, [weight, bias], eps(it), out, [mean, rstd], launch(it, stream));
    },
    operator: operator("layer_norm", forward_outputs, &[Gradient::new("layer_norm_backward")]),
};

pub(crate) static LAYER_NORM_BACKWARD: Operation = Operation {
    name: "layer_norm_backward",
    doc: "Launches the gradients of `layer_norm`. `dweight` and `dbias` need a `Float32` workspace, \
          best of `workspace_rows` rows.",
    parameters: &[
        DY, X, WEIGHT, MEAN, RSTD, DX, DWEIGHT, DBIAS, WORKSPACE, UNUSED_EPS, X_DTYPE, W_DTYPE,
        B_DTYPE, LONGEST, PLAN,
    ],
    launch: |it, stream| {
        let ([dy, x, dx], saved) = (it.tensors(["dy", "x", "dx"]), it.tensors(["mean", "rstd"]));
        let weight = it.optional("weight");
        super::layer_norm_backward(dy, x, weight, saved, dx, gradients(it), launch(it, stream));
    },
    operator: operator("layer_norm_backward", backward_outputs, &[]),
};

pub(crate) static SOFTMAX: Operation = Operation {
    name: "softmax",
    doc: "Launches `out = exp(x) / sum(exp(x))` along each row.",
    parameters: &[X, OUT, DTYPE, LONGEST, PLAN],
    launch: |it, stream| {
        let [x, out] = it.tensors(["x", "out"]);
        super::softmax(x, out, launch(it, stream));
    },
    operator: operator(
        "softmax",
        forward_outputs,
        &[Gradient { renamed: &[("y", "out")], ..Gradient::new("softmax_backward") }],
    ),
};

pub(crate) static SOFTMAX_BACKWARD: Operation = Operation {
    name: "softmax_backward",
    doc: "Launches the gradient of `softmax`, from its result `y`.",
    parameters: &[DY, matrix("y", Input), DX, DTYPE, X_DTYPE, LONGEST, PLAN],
    launch: |it, stream| {
        let [dy, y, dx] = it.tensors(["dy", "y", "dx"]);
        super::softmax_backward(dy, y, dx, launch(it, stream));
    },
    operator: operator("softmax_backward", backward_outputs, &[]),
};

pub(crate) static CROSS_ENTROPY: Operation = Operation {
    name: "cross_entropy",
    doc: "Launches each row's loss. `max` and `log_sum` get what the gradient needs of each row.\n\n\
          `total`, of one element, gets the losses' sum. With `divisor`, which gets the sum of the \
          counted rows' weights, it gets their mean.",
    parameters: &[
        X,
        LABELS,
        WEIGHT,
        IGNORE,
        SMOOTHING,
        REDUCTION,
        by_row("losses", Output),
        saved(MAX),
        saved(LOG_SUM),
        floats("total", Output, &[ONE]).optional(),
        saved(DIVISOR),
        LONGEST,
        PLAN,
    ],
    launch: |it, stream| {
        let [x, losses] = it.tensors(["x", "losses"]);
        let kept = it.optional("max").or(it.optional("log_sum"));
        let kept = kept.map(|_| it.tensors(["max", "log_sum"]));
        let [total, divisor] = ["total", "divisor"].map(|name| it.optional(name));
        let out = Losses { losses, kept, total, divisor };
        super::cross_entropy(x, labels(it), out, launch(it, stream));
    },
    operator: operator("cross_entropy", loss_outputs, &[Gradient::new("cross_entropy_backward")]),
};

pub(crate) static CROSS_ENTROPY_BACKWARD: Operation = Operation {
    name: "cross_entropy_backward",
    doc: "Launches the gradient of `cross_entropy`. `dy` has an element for each row, or one for all.",
    parameters: &[
        DLOSS, X, LABELS, WEIGHT, MAX, LOG_SUM, DIVISOR, DX, IGNORE, SMOOTHING, REDUCTION, X_DTYPE,
        LONGEST, PLAN,
    ],
    launch: |it, stream| {
        let ([dy, x, dx], saved) = (it.tensors(["dy", "x", "dx"]), it.tensors(["max", "log_sum"]));
        let divisor = it.optional("divisor");
        super::cross_entropy_backward(dy, x, labels(it), saved, divisor, dx, launch(it, stream));
    },
    operator: operator("cross_entropy_backward", backward_outputs, &[]),
};

fn launch(arguments: &Arguments<'_>, stream: Stream) -> Launch {
    let kind = "a `RowPlan`, whose `home` is \"registers\", \"shared\" or \"global\"";
    let plan = arguments.constant("plan", kind, |plan| {
        let [threads, steps, home, blocks, teams, resident, stages, min_blocks, holds_vectors] =
            plan.as_list()?.as_array()?;
        let home = match home.as_text()?.as_str() {
            "registers" => Home::Registers,
            "shared" => Home::Shared,
            "global" => Home::Global,
            _ => return None,
        };
        Some(Plan {
            blocks: *blocks.as_integer()?,
            teams: *teams.as_integer()?,
            resident: *resident.as_integer()?,
            stages: *stages.as_integer()?,
            min_blocks: u32::try_from(*min_blocks.as_integer()?).ok()?,
            holds_vectors: *holds_vectors.as_bool()?,
            ..Plan::new(*threads.as_integer()?, *steps.as_integer()?, home)
        })
    });
    Launch { stream, longest: arguments.integer("longest"), plan }
}

fn eps(arguments: &Arguments<'_>) -> Scalar {
    float(arguments.number("eps").expect("it is required"))
}

fn gradients(arguments: &Arguments<'_>) -> Gradients {
    let [dweight, dbias, workspace] =
        ["dweight", "dbias", "workspace"].map(|name| arguments.optional(name));
    Gradients { dweight, dbias, workspace }
}

fn labels(arguments: &Arguments<'_>) -> Labels {
    Labels {
        labels: arguments.tensors(["labels"])[0],
        weight: arguments.optional("weight"),
        ignore_index: arguments.number("ignore_index").map_or((-100).into(), Scalar::to_int),
        smoothing: arguments.number("label_smoothing"),
    }
}

type Outcome = Result<(), Diagnostic>;

const fn operator(
    name: &'static str,
    outputs: fn(&mut Call) -> Outcome,
    backward: &'static [Gradient],
) -> Option<Operator> {
    Some(Operator { returns_list: true, backward, outputs, ..Operator::new(name, specialize) })
}

/// Adds a result of the input's dtype, or of that of the option `dtype`, and what a backward pass
/// needs of each row.
fn forward_outputs(call: &mut Call) -> Outcome {
    call.add_output("out", call.dtype_option("").unwrap_or(call.dtype_of("x")));
    let parameters = if call.needs_gradient { call.operation.parameters } else { &[] };
    for saved in parameters.iter().filter(|it| it.kind == Output && it.is_optional) {
        call.add_output(saved.name, DType::F32);
    }
    Ok(())
}

fn loss_outputs(call: &mut Call) -> Outcome {
    let reduction = call.constant("reduction").and_then(Constant::as_text);
    let outputs: &[&str] = match reduction.map_or("None", String::as_str) {
        "none" => &["losses"],
        "sum" => &["total", "losses"],
        "mean" => &["total", "losses", "divisor"],
        other => {
            let message = format!("`reduction` is none, sum or mean, not {other}");
            return Err(Diagnostic::new(Code::Value, message));
        }
    };
    call.add_output(outputs[0], call.dtype_of("x"));
    let saved: &[&str] = if call.needs_gradient { &["max", "log_sum"] } else { &[] };
    outputs[1..].iter().chain(saved).for_each(|name| call.add_output(name, DType::F32));
    Ok(())
}

/// Adds the gradients whose dtypes are given, and a workspace for those of a weight or a bias.
fn backward_outputs(call: &mut Call) -> Outcome {
    let missing = || Diagnostic::new(Code::Type, "`x_dtype` must be a dtype");
    call.add_output("dx", call.dtype_option("x").ok_or_else(missing)?);
    for gradient in ["dweight", "dbias"] {
        call.dtype_option(&gradient[1..]).inspect(|&dtype| call.add_output(gradient, dtype));
    }
    if call.outputs.len() > 1 {
        // A symbolic extent counts as a typical one.
        let [rows, columns] = [ROWS, COLUMNS].map(|it| call.extent(it).unwrap_or(1 << 14));
        call.set_extent(TEAMS, workspace_rows(rows, columns));
        call.add_output("workspace", DType::F32);
    }
    Ok(())
}

/// Compiles for the class of the rows' length, and for one width of access to all the tensors that
/// a pass over a row reads or writes.
fn specialize(call: &mut Call) {
    let (parameters, mut width, mut long_modes) = (call.operation.parameters, Array::MAX_WIDTH, 0);
    for (index, array) in call.arrays() {
        let (Parameter { shape, kind, .. }, last) = (&parameters[index], array.shape.len() - 1);
        if shape[last] == COLUMNS && (last > 0 || *kind == Input) {
            let is_dense = array.strides[last] == 1 || array.shape[last] <= 1;
            array.class.major = is_dense.then_some(last);
            width = width.min(if is_dense { array.width_along(last) } else { 1 });
        }
        if array.shape.iter().any(|&extent| extent > i32::MAX.into()) {
            long_modes = u32::MAX;
        }
    }
    for (_, Array { class, .. }) in call.arrays() {
        *class = TensorClass { width: class.major.map_or(1, |_| width), long_modes, ..*class };
    }
    if let Some(columns) = call.extent(COLUMNS) {
        call.set_constant("longest", Constant::Integer(length_class(columns)));
    }
}
