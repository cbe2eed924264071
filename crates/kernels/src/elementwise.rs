//! The elementwise kernel, which applies a function to each element of some tensors.

use ferrocute::prelude::*;

use crate::operation::{Kind, Operation, Parameter};

const THREADS: i64 = 256;
const ACCESS_BITS: u32 = 128;

pub(crate) static ELEMENTWISE: Operation = Operation {
    name: "elementwise",
    doc: "Launches `out = x + y`, `x - y` or `x * y`, as `operation` says.",
    parameters: &[
        Parameter::new("x", Kind::Input),
        Parameter::new("y", Kind::Input),
        Parameter::new("out", Kind::Output),
        Parameter::new("operation", Kind::Text),
    ],
    launch: |it, stream| {
        let kind = "\"add\", \"subtract\" or \"multiply\"";
        let operation = it.constant("operation", kind, |name| {
            Some::<fn(Vector, Vector) -> Vector>(match name.as_text()?.as_str() {
                "add" => |x, y| x + y,
                "subtract" => |x, y| x - y,
                "multiply" => |x, y| x * y,
                _ => return None,
            })
        });
        let ([x, y, out], apply) =
            (it.tensors(["x", "y", "out"]), operation.expect("it is required"));
        elementwise(&[x, y], out, stream, |values| apply(values[0], values[1]));
    },
    operator: None,
};

/// Sets each element of `out` to `function` of the same elements of the inputs.
///
/// The tensors have one shape, and any strides and types. `function` gets a few elements of each
/// input at a time, and gives as many, or one for all. They are converted to the type of `out`,
/// which may be an input too.
/// Accesses are 128 bits wide where alignment and strides are promised to allow that.
#[host]
pub fn elementwise(
    inputs: &[Tensor],
    out: Tensor,
    stream: Stream,
    function: impl FnOnce(&[Vector]) -> Vector,
) {
    for &input in inputs {
        ensure!(input.rank() == out.rank(), Layout, "{input} and {out} differ in rank");
        for mode in unrolled(0..out.rank()) {
            let extents = [input, out].map(|tensor| tensor.extent(mode as usize));
            let message =
                format!("an input has {{}} elements along mode {mode}, and the output {{}}");
            require(extents[0] == extents[1], &message, &extents);
        }
    }
    let tensors = as_rows(&[inputs, &[out]].concat());
    let widest = tensors.iter().map(|tensor| tensor.dtype().bits()).fold(0, u32::max);
    let width = i64::from(ACCESS_BITS / widest);
    let vectors = tensors[0].extent(0).ceil_div(width);
    let blocks = (vectors * tensors[0].extent(1)).ceil_div(THREADS);
    map_piece(&tensors, width, vectors.max(1), function).launch(blocks, THREADS, stream);
}

/// The tensors as `(along a row, rows)`, with rows as long and as dense in the last as they can be.
fn as_rows(tensors: &[Tensor]) -> Vec<Tensor> {
    let flat = |tensor: Tensor| tensor.transform(|layout| layout.append(&Layout::unit()));
    let out = flat(tensors[tensors.len() - 1]).layout();
    let stride = |mode: usize| {
        let first = out.mode(mode).or_fail().leaves().find(|it| it.extent.as_static() != Some(1));
        first.map_or(u64::MAX, |it| it.stride.scale.as_static().map_or(1 << 63, i64::unsigned_abs))
    };
    // Run-time strides are taken to grow toward the first mode, as a row-major tensor's do.
    let mut order: Vec<usize> = (0..out.rank()).rev().collect();
    order.sort_by_key(|&mode| stride(mode));
    let ordered: Vec<_> = tensors.iter().map(|&tensor| flat(tensor).select(&order)).collect();
    let merged: Vec<_> = ordered.iter().map(|tensor| tensor.transform(Layout::coalesce)).collect();
    if merged.iter().all(|tensor| tensor.rank() == 1) {
        return merged.into_iter().map(flat).collect();
    }
    ordered.into_iter().map(|tensor| tensor.group_modes(1..order.len())).collect()
}

/// Each thread takes one vector of a row. The last tensor is the output.
#[kernel]
fn map_piece(
    tensors: &[Tensor],
    width: i64,
    vectors: Int,
    function: impl FnOnce(&[Vector]) -> Vector,
) {
    let (out, inputs) = tensors.split_last().expect("there is an output");
    let item = block_idx().x * THREADS + thread_idx().x;
    let is_one_row = out.extent(1).as_static() == Some(1);
    let (vector, row) = match is_one_row {
        true => (item, Int::from(0)),
        false => (item % vectors, item / vectors),
    };
    if row >= out.extent(1) {
        return;
    }
    let mine = |tensor: &Tensor| tensor.slice((.., row)).tile(width, vector);
    let inside = Vector::from_fn(width, |index| (vector * width + index < out.extent(0)).into());
    let values: Vec<_> = inputs.iter().map(|input| mine(input).load_if(inside)).collect();
    mine(out).store_if(inside, function(&values).to(out.dtype()).broadcast_to(width));
}
