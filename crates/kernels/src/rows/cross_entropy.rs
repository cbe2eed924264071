//! The cross-entropy of rows of logits and their labels.

use ferrocute::prelude::*;

use super::merge::Reduction;
use super::plan::{Home, Job, Passes, Plan, max_blocks};
use super::softmax::Exponential;
use super::{Launch, float, float_at, operation};

/// Each row's class, and how it counts.
#[derive(Clone, Copy, Debug)]
pub struct Labels {
    /// An integer for each row. One that is neither a class nor ignored gives NaN.
    pub labels: Tensor,
    /// A weight for each class.
    pub weight: Option<Tensor>,
    /// The label of rows that count for nothing.
    pub ignore_index: Int,
    /// The fraction of each label that is spread over all classes. It does not go with `weight`.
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
    /// Checks what the shapes do not say. `single` is the total or the divisor.
    fn check(self, single: Option<Tensor>) {
        if let Some(size) = single.map(Tensor::size) {
            require(size.equal(1), "`total` and `divisor` must have 1 element, not {}", &[size]);
        }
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

    /// The weight of a row that is not ignored, or NaN if its label is no class.
    #[device]
    fn class_weight(self, label: &Label) -> Scalar {
        let of_class = |weight| float_at(weight, label.class);
        if label.is_class { self.weight.map_or(float(1), of_class) } else { float(f32::NAN) }
    }
}

/// Each row's `log(sum(exp(x))) - x[label]`, and perhaps their sum or mean.
#[device]
pub fn cross_entropy(x: Tensor, labels: Labels, out: Losses, launch: impl Into<Launch>) {
    let (Losses { losses, kept, total, divisor }, launch) = (out, launch.into());
    let [max, log_sum] = [0, 1].map(|index| kept.map(|it| it[index]));
    let inputs = [Some(x), Some(labels.labels), labels.weight];
    operation::CROSS_ENTROPY
        .check(&[&inputs[..], &[Some(losses), max, log_sum, total, divisor]].concat());
    labels.check(total);
    let classes = x.extent(1);
    ensure!(total.is_some() || divisor.is_none(), Value, "a `divisor` needs a `total`");

    let reduction = labels.smoothing.map_or(Reduction::MaxAndSumExp, |_| Reduction::WithSmoothing);
    let exp = Exponential { input: x.dtype(), result: x.dtype() };
    let job = Job::new("cross_entropy", Passes::Reduce, &[x]);
    job.run_realigned(&[], launch, |row| {
        // A load by all threads goes to a uniform register, and holds up the loads of the row.
        let none = Scalar::new(labels.labels.dtype(), 0);
        let label = if row.is_leader() { labels.labels.at(row.index) } else { none };
        let all = row.reduce_row(reduction, |chunk, it| {
            let mut numbers = exp.partial(chunk, it[0]);
            let distances = labels.smoothing.map(|_| {
                let fraction = Vector::full(chunk.shape(), float(classes).recip());
                [chunk.sum(fraction), chunk.sum((numbers[0] - it[0]) * fraction)]
            });
            numbers.extend(distances.into_iter().flatten());
            numbers
        });
        row.once(|| {
            let (label, numbers) = (labels.label(label, classes), [all[0], all[1].ln()]);
            let logit =
                if label.is_class { float(x.at((row.index, label.class))) } else { float(0) };
            let plain = (numbers[0] - logit) + numbers[1];
            let loss = labels.smoothing.map(float).map_or(plain, |fraction| {
                // Without smoothing, a logit of minus infinity elsewhere adds nothing.
                let smoothed = (1.0 - fraction) * plain + fraction * (all[3] + numbers[1]);
                fraction.equal(0.0).select(plain, smoothed)
            });
            let loss = label.is_ignored.select(0.0, loss * labels.class_weight(&label));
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
        Job::new("total_loss", Passes::Reduce, &[Tensor::from_iterator(losses.iterator(), line)]);
    let plan = Plan::new(512, (8 / job.width()).max(1), Home::Global);
    let plan = Plan { blocks: max_blocks(), min_blocks: 1, ..plan };
    job.run(Launch { plan: Some(plan), ..stream.into() }, |row| {
        let sums = row.reduce_row(Reduction::Sums(1 + divisor.iter().len()), |chunk, losses| {
            let weights = divisor.map(|_| {
                chunk.of(labels.labels).load_if(chunk.mask()).map(|label| {
                    let label = labels.label(label, classes);
                    label.is_ignored.select(0.0, labels.class_weight(&label))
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

/// The gradient `dx` of [`cross_entropy`], from the `max` and `log_sum` that it saved, and its
/// `divisor` for a mean. `dy` is the gradient of each row's loss, or one for all. `dx` may be
/// `x`.
pub fn cross_entropy_backward(
    dy: Tensor,
    x: Tensor,
    labels: Labels,
    [max, log_sum]: [Tensor; 2],
    divisor: Option<Tensor>,
    dx: Tensor,
    launch: impl Into<Launch>,
) {
    let inputs = [Some(dy), Some(x), Some(labels.labels), labels.weight, Some(max), Some(log_sum)];
    operation::CROSS_ENTROPY_BACKWARD.check(&[&inputs[..], &[divisor, Some(dx)]].concat());
    labels.check(divisor);
    let (sizes @ [size, rows], classes) = ([dy.size(), x.extent(0)], x.extent(1));
    require(
        size.equal(1) | size.equal(rows),
        "`dy` has {} elements, and must have 1 or {}",
        &sizes,
    );

    let exp = Exponential { input: x.dtype(), result: dx.dtype() };
    let job = Job::new("cross_entropy_backward", Passes::Map, &[x]);
    job.run_realigned(&[dx], launch.into(), |row| {
        let label = labels.labels.at(row.index);
        let [max, log_sum] = [max, log_sum].map(|it| float_at(it, row.index));
        let gradient = float_at(dy, row.index.min(dy.size() - 1));
        let gradient = divisor.map_or(gradient, |divisor| gradient / float_at(divisor, 0.into()));
        let label = labels.label(label, classes);
        let scale = label.is_ignored.select(0.0, gradient * labels.class_weight(&label));
        let fraction = labels.smoothing.map_or(float(0), float);
        let others = labels.smoothing.map_or(float(0), |_| fraction / float(classes));
        let (probability, at_label) = (scale * (-log_sum).exp(), (fraction - 1.0 - others) * scale);
        row.write(dx, |chunk, x| {
            exp.below(max, x[0]) * probability
                + chunk.is_at(label.class).select(at_label, -others * scale)
        });
    });
}
