//! RMS norm and layer norm. The first is the second without a mean or a bias.

use ferrocute::prelude::*;

use super::chunk::Chunk;
use super::columns::sum_columns;
use super::merge::{Summary, share};
use super::plan::{Job, Work, access_width};
use super::skeleton::{Row, Skeleton};
use super::{Launch, float, float_at, matrices, vectors};

/// Where the gradients of a norm's parameters go. Those that are left out are not computed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gradients {
    /// That of the weight.
    pub dweight: Option<Tensor>,
    /// That of the bias.
    pub dbias: Option<Tensor>,
    /// For either, an `f32` matrix with the columns of `x` and at least two rows, whose contents
    /// do not matter. [`workspace_rows`] says how many are of use.
    pub workspace: Option<Tensor>,
}

/// The rows of a [`Gradients::workspace`] that keep a GPU busy. With fewer, the results differ by
/// rounding and come more slowly.
pub fn workspace_rows(rows: i64, columns: i64) -> i64 {
    let elements = if columns > 1 << 15 { 1 << 24 } else { 1 << 23 };
    (elements / columns.max(512)).min(rows.saturating_mul(2)).max(2)
}

/// `out = x / sqrt(mean(x²) + eps) * weight` along each row. `rstd` gets each row's reciprocal
/// root, for the gradient. `out` may be `x`.
pub fn rms_norm(
    x: Tensor,
    weight: Option<Tensor>,
    eps: Scalar,
    out: Tensor,
    rstd: Option<Tensor>,
    launch: impl Into<Launch>,
) {
    let each = check(x, [weight, None], ("out", out), [None, rstd]);
    let by_column = Vec::from_iter(weight);
    Job { by_column, ..Job::new("rms_norm", Work::Rewrite, &[x]) }.run(launch.into(), |row| {
        let squares = row.summarize(Summary::Sums(1), |chunk, x| vec![chunk.sum(x[0] * x[0])])[0];
        let scale = (squares * each + float(eps)).rsqrt();
        row.write(out, |chunk, x| weighted(row, chunk, x[0] * scale, weight));
        keep(row, &[(rstd, scale)]);
    });
}

/// `out = (x - mean(x)) / sqrt(variance(x) + eps) * weight + bias` along each row. `mean` and
/// `rstd` get each row's mean and reciprocal root, for the gradient. `out` may be `x`.
#[device]
pub fn layer_norm(
    x: Tensor,
    [weight, bias]: [Option<Tensor>; 2],
    eps: Scalar,
    out: Tensor,
    [mean, rstd]: [Option<Tensor>; 2],
    launch: impl Into<Launch>,
) {
    let each = check(x, [weight, bias], ("out", out), [mean, rstd]);
    let is_narrow = x.dtype() != DType::F32;
    let by_column = weight.into_iter().chain(bias).collect();
    Job { by_column, ..Job::new("layer_norm", Work::Rewrite, &[x]) }.run(launch.into(), |row| {
        // Means are taken from the first element, so that of equal elements is exact.
        let origin = if x.extent(1) > 0 { x.at((row.index, 0)).to(DType::F32) } else { float(0) };
        let moments = row.summarize(Summary::Moments, |chunk, x| {
            let count = chunk.sum(Vector::full(chunk.shape(), float(1)));
            // A sum of equal 16-bit elements is exact as it is.
            let mean = share(count)
                * match is_narrow {
                    true => count.mul_add(-origin, chunk.sum(x[0])),
                    false => chunk.sum(x[0] - origin),
                };
            let distances = x[0] - (origin + mean);
            vec![count, mean, chunk.sum(distances * distances)]
        });
        let (centre, scale) = (origin + moments[1], (moments[2] * each + float(eps)).rsqrt());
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
        keep(row, &[(mean, centre), (rstd, scale)]);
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
    Backward { dy, x, weight, mean: None, rstd, dx }.launch(gradients, launch.into());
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
    Backward { dy, x, weight, mean: Some(mean), rstd, dx }.launch(gradients, launch.into());
}

/// Checks the shapes, and gives one element's share of a row.
fn check(
    x: Tensor,
    [weight, bias]: [Option<Tensor>; 2],
    result: (&str, Tensor),
    [mean, rstd]: [Option<Tensor>; 2],
) -> Scalar {
    let [rows, columns] = matrices(&[("x", x), result]);
    vectors(&[("weight", weight), ("bias", bias)], columns);
    vectors(&[("mean", mean), ("rstd", rstd)], rows);
    1.0 / float(columns)
}

fn weighted(row: &Row<'_>, chunk: &Chunk, values: Vector, weight: Option<Tensor>) -> Vector {
    weight.map_or(values, |_| values * row.vector(chunk, 0))
}

fn keep(row: &Row<'_>, numbers: &[(Option<Tensor>, Scalar)]) {
    row.once(|| {
        for &(vector, number) in numbers {
            vector.inspect(|vector| vector.set(row.index, number.to(vector.dtype())));
        }
    });
}

#[derive(Clone, Copy)]
struct Backward {
    dy: Tensor,
    x: Tensor,
    weight: Option<Tensor>,
    mean: Option<Tensor>,
    rstd: Tensor,
    dx: Tensor,
}

impl Backward {
    fn launch(self, Gradients { dweight, dbias, workspace }: Gradients, launch: Launch) {
        let Backward { dy, x, weight, mean, rstd, dx } = self;
        let each = check(x, [weight, None], ("dx", dx), [mean, Some(rstd)]);
        let [rows, columns] = matrices(&[("x", x), ("dy", dy)]);
        vectors(&[("dweight", dweight), ("dbias", dbias)], columns);
        let outs: Vec<_> = [dweight, dbias].into_iter().flatten().collect();
        let terms = |dy: Vector, normal: Vector| -> Vec<_> {
            [dweight.map(|_| dy * normal), dbias.map(|_| dy)].into_iter().flatten().collect()
        };
        let body = |row: &Row<'_>| {
            let (normalize, scale) = (|x| normalized(x, &row.numbers), row.numbers[0]);
            let summary = Summary::Sums(1 + usize::from(mean.is_some()));
            let sums = row.summarize(summary, |chunk, it| {
                let (normal, pulled) = (normalize(it[0]), weighted(row, chunk, it[1], weight));
                row.accumulate(&terms(it[1], normal));
                let sums = [Some(pulled * normal), mean.map(|_| pulled)];
                sums.into_iter().flatten().map(|it| chunk.sum(it)).collect()
            });
            row.write(dx, |chunk, it| {
                let pulled = weighted(row, chunk, it[1], weight);
                let centred = sums.get(1).map_or(pulled, |&sum| pulled - sum * each);
                (centred - normalize(it[0]) * (sums[0] * each)) * scale
            });
        };

        let name = if mean.is_some() { "layer_norm_backward" } else { "rms_norm_backward" };
        let work = if outs.is_empty() { Work::Rewrite } else { Work::Accumulate };
        let (by_column, by_row) =
            (Vec::from_iter(weight), [rstd].into_iter().chain(mean).collect());
        let job = Job { by_column, by_row, ..Job::new(name, work, &[x, dy]) };
        if outs.is_empty() {
            return job.run(launch, body);
        }
        let parts = parts(workspace, columns, outs.len());
        job.choose(launch, |plan| {
            if plan.resident > 0 {
                let skeleton = Skeleton::new(&job, plan, &parts);
                skeleton.launch(launch.stream, body);
                let width = parts.iter().map(|&it| access_width(it)).fold(4, i64::min);
                sum_columns(&outs, skeleton.teams, width, launch.stream, |chunk| {
                    parts.iter().map(|&part| chunk.read(part)).collect()
                });
            } else {
                // This comes first, since `dx` may be `dy`.
                sum_columns(&outs, rows, job.width(), launch.stream, |chunk| {
                    let numbers: Vec<_> =
                        job.by_row.iter().map(|&it| float_at(it, chunk.row)).collect();
                    terms(chunk.read(dy), normalized(chunk.read(x), &numbers))
                });
                Skeleton::new(&job, plan, &[]).launch(launch.stream, body);
            }
        });
    }
}

/// Elements of a row under its reciprocal root, and then perhaps its mean.
fn normalized(x: Vector, numbers: &[Scalar]) -> Vector {
    numbers.get(1).map_or(x, |&mean| x - mean) * numbers[0]
}

/// The workspace, cut into so many matrices.
fn parts(workspace: Option<Tensor>, columns: Int, count: usize) -> Vec<Tensor> {
    let Some(workspace) = workspace else {
        refuse!(Value, "the gradient of a weight or a bias needs a `workspace`")
    };
    ensure!(workspace.dtype() == DType::F32, Type, "`workspace` must hold f32, not {workspace}");
    let [rows, own] = matrices(&[("workspace", workspace)]);
    let message = "`workspace` is {} by {}, and must be at least 2 by exactly {}";
    require(rows.greater(1) & own.equal(columns), message, &[rows, own, columns]);
    let shape = layout((rows / count, columns), (workspace.stride(0), workspace.stride(1)));
    let part = |index: usize| workspace.shifted((rows / count * index, 0)).origin();
    (0..count).map(|index| Tensor::from_origin(part(index), shape.clone())).collect()
}
