//! RMS norm and layer norm. RMS norm is layer norm without a mean or a bias.

use ferrocute::prelude::*;

use super::chunk::Chunk;
use super::columns::sum_columns;
use super::merge::{Reduction, inverse_count};
use super::plan::{Job, Passes, access_width};
use super::reduction::{Row, RowReduction};
use super::{Launch, float, float_at, operation};

/// Where the gradients of a norm's parameters go. Those that are left out are not computed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gradients {
    /// The gradient of the weight.
    pub dweight: Option<Tensor>,
    /// The gradient of the bias.
    pub dbias: Option<Tensor>,
    /// Either gradient needs this: an `f32` matrix with the columns of `x` and at least two rows,
    /// whose contents do not matter. [`workspace_rows`] says how many are of use.
    pub workspace: Option<Tensor>,
}

/// The rows of a [`Gradients::workspace`] that keep a GPU busy. With fewer, the results differ by
/// rounding and come more slowly.
pub fn workspace_rows(rows: i64, columns: i64) -> i64 {
    let elements = if columns > 1 << 15 { 1 << 24 } else { 1 << 23 };
    (elements / columns.max(512)).min(rows.saturating_mul(2)).max(2)
}

/// `out = x / sqrt(mean(x²) + eps) * weight` along each row. `rstd` gets each row's reciprocal
/// standard deviation, for the gradient. `out` may be `x`.
pub fn rms_norm(
    x: Tensor,
    weight: Option<Tensor>,
    eps: Scalar,
    out: Tensor,
    rstd: Option<Tensor>,
    launch: impl Into<Launch>,
) {
    operation::RMS_NORM.check(&[Some(x), weight, Some(out), rstd]);
    let inverse_columns = 1.0 / float(x.extent(1));
    let by_column = Vec::from_iter(weight);
    let job = Job { by_column, ..Job::new("rms_norm", Passes::ReduceAndMap, &[x]) };
    job.run(launch.into(), |row| {
        let squares =
            row.reduce_row(Reduction::Sums(1), |chunk, x| vec![chunk.sum(x[0] * x[0])])[0];
        let scale = (squares * inverse_columns + float(eps)).rsqrt();
        row.write(out, |chunk, x| weighted(row, chunk, x[0] * scale, weight));
        save(row, &[(rstd, scale)]);
    });
}

/// `out = (x - mean(x)) / sqrt(variance(x) + eps) * weight + bias` along each row. `mean` and
/// `rstd` get each row's mean and reciprocal standard deviation, for the gradient. `out` may be
/// `x`.
#[device]
pub fn layer_norm(
    x: Tensor,
    [weight, bias]: [Option<Tensor>; 2],
    eps: Scalar,
    out: Tensor,
    [mean, rstd]: [Option<Tensor>; 2],
    launch: impl Into<Launch>,
) {
    operation::LAYER_NORM.check(&[Some(x), weight, bias, Some(out), mean, rstd]);
    let inverse_columns = 1.0 / float(x.extent(1));
    let is_narrow = x.dtype() != DType::F32;
    let by_column = weight.into_iter().chain(bias).collect();
    let job = Job { by_column, ..Job::new("layer_norm", Passes::ReduceAndMap, &[x]) };
    job.run(launch.into(), |row| {
        // Means are taken from the first element, so that of equal elements is exact.
        let origin = if x.extent(1) > 0 { x.at((row.index, 0)).to(DType::F32) } else { float(0) };
        let moments = row.reduce_row(Reduction::Welford, |chunk, x| {
            let count = chunk.sum(Vector::full(chunk.shape(), float(1)));
            // A sum of equal 16-bit elements is exact as it is.
            let mean = inverse_count(count)
                * match is_narrow {
                    true => count.mul_add(-origin, chunk.sum(x[0])),
                    false => chunk.sum(x[0] - origin),
                };
            let distances = x[0] - (origin + mean);
            vec![count, mean, chunk.sum(distances * distances)]
        });
        let (centre, scale) =
            (origin + moments[1], (moments[2] * inverse_columns + float(eps)).rsqrt());
        row.write(out, |chunk, x| {
            let normal = (x[0] - centre) * scale;
            match (weight, bias) {
                (_, None) => weighted(row, chunk, normal, weight),
                (None, Some(_)) => normal + row.vector(chunk, 0),
                // The assembler does not fuse a product with the sum after a masked load.
                (Some(_), Some(_)) => {
                    let [weight, bias] = [0, 1].map(|index| row.vector(chunk, index));
                    Vector::from_fn(chunk.shape(), |it| {
                        normal.at(it).mul_add(weight.at(it), bias.at(it))
                    })
                }
            }
        });
        save(row, &[(mean, centre), (rstd, scale)]);
    });
}

/// The gradients of [`rms_norm`], from the gradient `dy` of its result.
pub fn rms_norm_backward(
    dy: Tensor,
    x: Tensor,
    weight: Option<Tensor>,
    rstd: Tensor,
    dx: Tensor,
    gradients: Gradients,
    launch: impl Into<Launch>,
) {
    backward([dy, x, rstd, dx], weight, None, gradients, launch.into());
}

/// The gradients of [`layer_norm`], from the gradient `dy` of its result.
pub fn layer_norm_backward(
    dy: Tensor,
    x: Tensor,
    weight: Option<Tensor>,
    [mean, rstd]: [Tensor; 2],
    dx: Tensor,
    gradients: Gradients,
    launch: impl Into<Launch>,
) {
    backward([dy, x, rstd, dx], weight, Some(mean), gradients, launch.into());
}

fn weighted(row: &Row<'_>, chunk: &Chunk, values: Vector, weight: Option<Tensor>) -> Vector {
    weight.map_or(values, |_| values * row.vector(chunk, 0))
}

fn save(row: &Row<'_>, numbers: &[(Option<Tensor>, Scalar)]) {
    row.once(|| {
        for &(vector, number) in numbers {
            vector.inspect(|vector| vector.set(row.index, number.to(vector.dtype())));
        }
    });
}

/// Launches the gradients of a layer norm or, without a `mean`, of an RMS norm.
fn backward(
    [dy, x, rstd, dx]: [Tensor; 4],
    weight: Option<Tensor>,
    mean: Option<Tensor>,
    Gradients { dweight, dbias, workspace }: Gradients,
    launch: Launch,
) {
    let inputs = [Some(dy), Some(x), weight, mean, Some(rstd)];
    operation::LAYER_NORM_BACKWARD
        .check(&[&inputs[..], &[Some(dx), dweight, dbias, workspace]].concat());
    let (rows, columns) = (x.extent(0), x.extent(1));
    let inverse_columns = 1.0 / float(columns);
    let outs: Vec<_> = [dweight, dbias].into_iter().flatten().collect();
    let terms = |dy: Vector, normal: Vector| -> Vec<_> {
        [dweight.map(|_| dy * normal), dbias.map(|_| dy)].into_iter().flatten().collect()
    };
    let body = |row: &Row<'_>| {
        let (normalize, scale) = (|x| normalized(x, &row.numbers), row.numbers[0]);
        let reduction = Reduction::Sums(1 + usize::from(mean.is_some()));
        let sums = row.reduce_row(reduction, |chunk, it| {
            let (normal, weighted_dy) = (normalize(it[0]), weighted(row, chunk, it[1], weight));
            row.accumulate(&terms(it[1], normal));
            let sums = [Some(weighted_dy * normal), mean.map(|_| weighted_dy)];
            sums.into_iter().flatten().map(|it| chunk.sum(it)).collect()
        });
        row.write(dx, |chunk, it| {
            let weighted_dy = weighted(row, chunk, it[1], weight);
            let centred =
                sums.get(1).map_or(weighted_dy, |&sum| weighted_dy - sum * inverse_columns);
            (centred - normalize(it[0]) * (sums[0] * inverse_columns)) * scale
        });
    };

    let name = if mean.is_some() { "layer_norm_backward" } else { "rms_norm_backward" };
    let passes = if outs.is_empty() { Passes::ReduceAndMap } else { Passes::SumColumns };
    let (by_column, by_row) = (Vec::from_iter(weight), [rstd].into_iter().chain(mean).collect());
    let job = Job { by_column, by_row, ..Job::new(name, passes, &[x, dy]) };
    if outs.is_empty() {
        return job.run(launch, body);
    }
    let parts = parts(workspace, columns, outs.len());
    job.choose(launch, |plan| {
        if plan.resident > 0 {
            let kernel = RowReduction::new(&job, plan, &parts);
            kernel.launch(launch.stream, body);
            let width = parts.iter().map(|&it| access_width(it)).fold(4, i64::min);
            sum_columns(&outs, kernel.teams, width, launch.stream, |chunk| {
                parts.iter().map(|&part| chunk.read(part)).collect()
            });
        } else {
            // This comes first, since `dx` may be `dy`.
            sum_columns(&outs, rows, job.width(), launch.stream, |chunk| {
                let numbers: Vec<_> =
                    job.by_row.iter().map(|&it| float_at(it, chunk.row)).collect();
                terms(chunk.read(dy), normalized(chunk.read(x), &numbers))
            });
            RowReduction::new(&job, plan, &[]).launch(launch.stream, body);
        }
    });
}

/// Normalises elements of a row. `numbers` holds its `rstd`, and then perhaps its mean.
fn normalized(x: Vector, numbers: &[Scalar]) -> Vector {
    numbers.get(1).map_or(x, |&mean| x - mean) * numbers[0]
}

/// The workspace, cut into so many matrices.
fn parts(workspace: Option<Tensor>, columns: Int, count: usize) -> Vec<Tensor> {
    let Some(workspace) = workspace else {
        refuse!(Value, "the gradient of a weight or a bias needs a `workspace`")
    };
    let rows = workspace.extent(0);
    require(rows.greater(1), "`workspace` must have at least 2 rows, not {}", &[rows]);
    let shape = layout((rows / count, columns), (workspace.stride(0), workspace.stride(1)));
    let part = |index: usize| workspace.domain_offset((rows / count * index, 0)).iterator();
    (0..count).map(|index| Tensor::from_iterator(part(index), shape.clone())).collect()
}
