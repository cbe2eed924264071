//! The cross-entropy of rows of logits and their labels.

use ferrocute::prelude::*;

use super::merge::Summary;
use super::plan::{Home, Job, Plan, Work, max_blocks};
use super::softmax::Exponential;
use super::{Launch, check_length, float, float_at, matrices, vectors};

/// Each row's class, and how it counts.
#[derive(Clone, Copy, Debug)]
pub struct Labels {
    /// An integer for each row. One that is neither a class nor ignored gives NaN.
    pub labels: Tensor,
    /// A factor for each class.
    pub weight: Option<Tensor>,
    /// The label of rows that count for nothing.
    pub ignore_index: Int,
    /// The share of each label that is spread over all classes. It does not go with `weight`.
    pub smoothing: Option<Scalar>,
}

/// What [`cross_entropy`] writes.
#[derive(Clone, Copy, Debug)]
pub struct Losses {
    /// Each row's loss.
    pub losses: Tensor,
    /// For the gradient, each row's maximum `m`, and the logarithm of its sum of `exp(x - m)`.
    pub kept: Option<[Tensor; 2]>,
    /// One element: the sum of `losses`, or their mean if there is a `divisor`.
    pub total: Option<Tensor>,
    /// One element: the sum of the weights of the rows that count.
    pub divisor: Option<Tensor>,
}

/// One row's label.
struct Label {
    /// Which class it is, if `is_class`.
    class: Int,
    is_class: Pred,
    is_ignored: Pred,
}

impl Labels {
    fn check(self, [rows, classes]: [Int; 2]) {
        let dtype = self.labels.dtype();
        ensure!(dtype.is_integer(), Type, "`labels` must hold integers, not {dtype}");
        check_length("labels", self.labels, rows);
        vectors(&[("weight", self.weight)], classes);
        ensure!(
            self.weight.is_none() || self.smoothing.is_none(),
            Unsupported,
            "`label_smoothing` is not supported together with `weight`"
        );
    }

    fn label(self, label: Scalar, classes: Int) -> Label {
        let class = label.to_int();
        let is_class = class.greater_or_equal(0) & class.less(classes);
        Label { class, is_class, is_ignored: class.equal(self.ignore_index) }
    }

    /// The factor of a row that is not ignored.
    #[device]
    fn factor(self, label: &Label) -> Scalar {
        let of_class = |weight| float_at(weight, label.class);
        if label.is_class { self.weight.map_or(float(1), of_class) } else { float(f32::NAN) }
    }
}

/// Each row's `log(sum(exp(x))) - x[label]`, and perhaps their sum or mean.
#[device]
pub fn cross_entropy(x: Tensor, labels: Labels, out: Losses, launch: impl Into<Launch>) {
    let (Losses { losses, kept, total, divisor }, launch) = (out, launch.into());
    let sizes @ [rows, classes] = matrices(&[("x", x)]);
    labels.check(sizes);
    let [max, log_sum] = [0, 1].map(|index| kept.map(|it| it[index]));
    vectors(&[("losses", Some(losses)), ("max", max), ("log_sum", log_sum)], rows);
    vectors(&[("total", total), ("divisor", divisor)], 1.into());
    ensure!(total.is_some() || divisor.is_none(), Value, "a `divisor` needs a `total`");

    let summary = Summary::Exponentials(labels.smoothing.iter().len());
    let exp = Exponential { input: x.dtype(), result: x.dtype() };
    let job = Job::new("cross_entropy", Work::Summarize, &[x]);
    job.run_realigned(&[], launch, |row| {
        let label = labels.labels.at(row.index);
        let all = row.summarize(summary, |chunk, it| {
            let sum = labels.smoothing.map(|_| chunk.sum(it[0]));
            exp.summarize(chunk, it[0]).into_iter().chain(sum).collect()
        });
        row.once(|| {
            let (label, numbers) = (labels.label(label, classes), [all[0], all[1].ln()]);
            let logit =
                if label.is_class { float(x.at((row.index, label.class))) } else { float(0) };
            let loss_of = |logit: Scalar| (numbers[0] - logit) + numbers[1];
            let loss = labels.smoothing.map(float).map_or(loss_of(logit), |share| {
                (1.0 - share) * loss_of(logit) + share * loss_of(all[2] / float(classes))
            });
            let loss = label.is_ignored.select(0.0, loss * labels.factor(&label));
            losses.set(row.index, loss.to(losses.dtype()));
            for (vector, number) in kept.into_iter().flatten().zip(numbers) {
                vector.set(row.index, number.to(vector.dtype()));
            }
        });
    });
    if let Some(total) = total {
        add_losses(labels, classes, losses, total, divisor, launch.stream);
    }
}

/// Sums the losses as one row.
fn add_losses(
    labels: Labels,
    classes: Int,
    losses: Tensor,
    total: Tensor,
    divisor: Option<Tensor>,
    stream: Stream,
) {
    let line = layout((1, losses.size()), (0, losses.stride(0)));
    let job =
        Job::new("total_loss", Work::Summarize, &[Tensor::from_origin(losses.origin(), line)]);
    let plan = Plan::new(512, (8 / job.width()).max(1), Home::Global);
    let plan = Plan { blocks: max_blocks(), min_blocks: 1, ..plan };
    job.run(Launch { plan: Some(plan), ..stream.into() }, |row| {
        let sums = row.summarize(Summary::Sums(1 + divisor.iter().len()), |chunk, losses| {
            let weights = divisor.map(|_| {
                chunk.of(labels.labels).load_if(chunk.mask()).map(|label| {
                    let label = labels.label(label, classes);
                    label.is_ignored.select(0.0, labels.factor(&label))
                })
            });
            [losses[0]].into_iter().chain(weights).map(|it| chunk.sum(it)).collect()
        });
        row.once(|| {
            total.set(0, divisor.map_or(sums[0], |_| sums[0] / sums[1]).to(total.dtype()));
            divisor.inspect(|divisor| divisor.set(0, sums[1].to(divisor.dtype())));
        });
    });
}

/// The gradient `dx` of [`cross_entropy`], from what that kept, and its `divisor` for a mean. `dy`
/// is the gradient of each row's loss, or one for all. `dx` may be `x`.
pub fn cross_entropy_backward(
    dy: Tensor,
    x: Tensor,
    labels: Labels,
    [max, log_sum]: [Tensor; 2],
    divisor: Option<Tensor>,
    dx: Tensor,
    launch: impl Into<Launch>,
) {
    let sizes @ [rows, classes] = matrices(&[("x", x), ("dx", dx)]);
    labels.check(sizes);
    vectors(&[("max", Some(max)), ("log_sum", Some(log_sum))], rows);
    vectors(&[("divisor", divisor)], 1.into());
    vectors(&[("dy", Some(dy))], dy.size().equal(1).select(1, rows.to_scalar()).to_int());

    let exp = Exponential { input: x.dtype(), result: dx.dtype() };
    let job = Job::new("cross_entropy_backward", Work::Map, &[x]);
    job.run_realigned(&[dx], launch.into(), |row| {
        let label = labels.labels.at(row.index);
        let [max, log_sum] = [max, log_sum].map(|it| float_at(it, row.index));
        let pull = float_at(dy, row.index.min(dy.size() - 1));
        let pull = divisor.map_or(pull, |divisor| pull / float_at(divisor, 0.into()));
        let label = labels.label(label, classes);
        let scale = label.is_ignored.select(0.0, pull * labels.factor(&label));
        let share = labels.smoothing.map_or(float(0), float);
        let others = labels.smoothing.map_or(float(0), |_| share / float(classes));
        let (chance, hit) = (scale * (-log_sum).exp(), (share - 1.0 - others) * scale);
        row.write(dx, |chunk, x| {
            exp.below(max, x[0]) * chance + chunk.is_at(label.class).select(hit, -others * scale)
        });
    });
}
