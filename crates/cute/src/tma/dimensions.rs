//! How the modes of a tensor become the dimensions of a tensor map.
//!
//! A mode is a leaf of the tensor's layout here. The modes of the box come first, in the order of
//! shared memory. A mode that the tile does not step along gets no dimension if its extent is a
//! static 1 or its stride a static 0. Unless the caller asks for it, modes are merged only where
//! TMA could not describe them apart, since the hardware then no longer sees where the inner one
//! ends.

use ferrocute_layout::{self as algebra, Basis, Integer, Mode, Step};
use num_integer::gcd;

use super::rules::{ALIGNMENT, Rule, View};
use super::{MAX_BOX, MAX_RANK, SHARED_ALIGNMENT};
use crate::{Int, OrFail, Pred, Tensor, ensure, refuse};

const ROW_BITS: i64 = 8 * ALIGNMENT;

/// The widths that a box must suit, all in bits.
#[derive(Clone, Copy)]
pub(super) struct Widths {
    /// An element of the tensor.
    pub element: i64,
    /// An element of the tensor map.
    pub internal: i64,
    /// What the swizzle spans, or 0.
    pub swizzle: i64,
}

#[derive(Clone)]
struct Dimension {
    modes: Vec<usize>,
    /// The box's extent in the tensor's elements, before CTAs share it.
    extent: i64,
    /// If the modes need not coalesce: the stride of the dimension, in the tensor's elements. Each
    /// mode then steps along it by its own stride divided by this one.
    unit: Option<i64>,
}

impl Dimension {
    fn of(mode: usize, extent: i64) -> Self {
        Dimension { modes: vec![mode], extent, unit: None }
    }
}

#[derive(Clone)]
pub(super) struct Dimensions {
    list: Vec<Dimension>,
    widths: Widths,
    /// For each mode, how many of its positions one tile spans.
    spans: Vec<i64>,
}

/// The mode that a leaf of a layout of coordinates steps along.
pub(super) fn mode_of(step: Mode) -> Option<usize> {
    step.stride.basis.path().first().map(|&mode| mode.into())
}

impl Dimensions {
    /// `run` gives the tensor's coordinate for each offset of the tile's first contiguous run in
    /// shared memory, and `tile` those of all its elements.
    pub fn new(
        tensor: Tensor,
        run: &algebra::Layout,
        tile: &algebra::Layout,
        widths: Widths,
        coalesces: bool,
    ) -> Self {
        let modes = Vec::from_iter(tensor.layout().leaves());
        let span = |mode| {
            let steps = tile.leaves().filter(|&step| mode_of(step) == Some(mode));
            1 + steps.map(|step| (step.extent - 1) * step.stride.scale.abs()).sum::<i64>()
        };
        let mut plan =
            Dimensions { list: Vec::new(), widths, spans: (0..modes.len()).map(span).collect() };
        plan.choose(&modes, run, coalesces);
        if !plan.is_describable(&modes) {
            plan.choose(&modes, run, true);
        }
        plan.fold(&modes);
        plan
    }

    /// The largest box that is contiguous in shared memory, and then the other modes.
    fn choose(&mut self, modes: &[Mode<Int>], run: &algebra::Layout, may_merge: bool) {
        let Widths { element, internal, swizzle } = self.widths;
        let mut list: Vec<Dimension> = Vec::new();
        // Whether the box covers all of its latest mode.
        let mut is_whole = false;
        for step in run.leaves() {
            let Some(mode) = mode_of(step).filter(|_| step.stride.scale == 1) else { break };
            if list.iter().any(|it| it.modes.contains(&mode)) {
                break;
            }
            let most = |dimension: usize| match (dimension, swizzle) {
                (0, 0) => MAX_BOX * internal / element,
                (0, _) => swizzle / element,
                _ => MAX_BOX,
            };
            let merges = list.last().is_some_and(|last| {
                let [first, next] = [last.modes[0], mode].map(|it| modes[it].stride.scale);
                let end = first.as_static().and_then(|it| it.checked_mul(last.extent));
                let is_short = list.len() == 1 && !self.widths.suit_row(last.extent);
                let fits = is_short || last.extent * step.extent <= most(list.len() - 1);
                let extent = modes[mode].extent.as_static().unwrap_or(1);
                let is_reached = extent.saturating_mul(last.extent) <= i32::MAX.into();
                may_merge
                    && is_whole
                    && fits
                    && is_reached
                    && end.is_some()
                    && end == next.as_static()
            });
            if merges {
                list.last_mut().expect("it is merged with the last").modes.push(mode);
            } else {
                list.push(Dimension::of(mode, 1));
            }
            let bits = element * list.iter().map(|it| it.extent).product::<i64>();
            let room = most(list.len() - 1) / list[list.len() - 1].extent;
            let divisors = || (1..=room).rev().filter(|it| step.extent % it == 0);
            // The box that follows a shortened one must be aligned too.
            let is_aligned = |&it: &i64| {
                it == step.extent || (bits * it) % (8 * i64::from(SHARED_ALIGNMENT)) == 0
            };
            let extent = divisors().find(is_aligned).or(divisors().next()).unwrap_or(1);
            list.last_mut().expect("there is one for this step").extent *= extent;
            is_whole = modes[mode].extent.as_static() == Some(extent);
            if extent < step.extent {
                break;
            }
        }
        ensure!(
            !list.is_empty(),
            Layout,
            "TMA needs neighbours in shared memory to be neighbours in the tensor, and they are \
             {run} apart"
        );
        for (mode, Mode { extent, stride }) in modes.iter().enumerate() {
            let moves = self.spans[mode] > 1 || extent.as_static() != Some(1) && !stride.is_zero();
            if moves && list.iter().all(|it| !it.modes.contains(&mode)) {
                list.push(Dimension::of(mode, 1));
            }
        }
        self.list = list;
    }

    fn is_describable(&self, modes: &[Mode<Int>]) -> bool {
        let is_aligned = |dimension: &Dimension| {
            let stride = modes[dimension.modes[0]].stride.scale.as_static();
            stride.is_none_or(|it| it.wrapping_mul(self.widths.element) % ROW_BITS == 0)
        };
        self.list.len() <= MAX_RANK
            && self.widths.suit_row(self.list[0].extent)
            && self.list[1..].iter().all(is_aligned)
    }

    /// Makes one last dimension of all those past the fourth, if there are more than five.
    fn fold(&mut self, modes: &[Mode<Int>]) {
        if self.list.len() <= MAX_RANK {
            return;
        }
        // The modes that the tile steps along are the ones whose ends matter.
        self.list.sort_by_key(|it| it.modes.iter().all(|&mode| self.spans[mode] == 1));
        let folded: Vec<_> = self.list.drain(MAX_RANK - 1..).flat_map(|it| it.modes).collect();
        let divisor = folded.iter().map(|&it| modes[it].stride.scale.divisibility()).fold(0, gcd);
        let least = (ROW_BITS / self.widths.element) as u64;
        let unit = if divisor > 0 && divisor.is_multiple_of(least) { divisor } else { least };
        self.list.push(Dimension { modes: folded, extent: 1, unit: Some(unit as i64) });
    }

    pub fn rank(&self) -> usize {
        self.list.len()
    }

    /// The first dimension's coordinates count in the narrower of the tensor's elements and the
    /// tensor map's. This is one element of the tensor in that unit.
    fn scale(&self, dimension: usize) -> i64 {
        if dimension == 0 { (self.widths.element / self.widths.internal).max(1) } else { 1 }
    }

    /// What the first coordinate is divided by, to count in the tensor map's elements.
    pub fn divisor(&self) -> i64 {
        (self.widths.internal / self.widths.element).max(1)
    }

    /// The coordinates of the box's elements, in the order of shared memory.
    pub fn box_layout(&self) -> algebra::Layout {
        let modes = self.list.iter().enumerate().map(|(at, dimension)| {
            let step = Step { scale: self.scale(at), basis: Basis::new(&[at]).or_fail() };
            algebra::Layout::new(dimension.extent, algebra::Tree::Leaf(step)).or_fail()
        });
        algebra::Layout::from_modes(modes).and_then(|it| it.coalesce()).or_fail()
    }

    /// The box of one of the CTAs that share it, in the tensor map's elements.
    pub fn shared_box(&self, ctas: i64, shown: impl std::fmt::Display) -> Vec<u32> {
        let mut extents: Vec<_> = self.list.iter().map(|it| it.extent).collect();
        share(&mut extents, ctas);
        let Widths { element, internal, swizzle } = self.widths;
        ensure!(
            self.widths.suit_row(extents[0]),
            Layout,
            "each row of {shown} has {} bytes, and TMA needs {}",
            extents[0] * element / 8,
            match swizzle {
                0 => "a multiple of 16".to_owned(),
                bits => format!("the swizzle's {}", bits / 8),
            }
        );
        extents[0] = extents[0] * element / internal;
        extents.into_iter().map(|it| it as u32).collect()
    }

    /// The first mode of the first dimension, which must have the stride 1.
    pub fn contiguous_mode(&self) -> usize {
        self.list[0].modes[0]
    }

    /// A tensor in these dimensions, and how each of its modes steps along them. The rules say what
    /// must hold for that to be right, and call the tensor `subject`.
    pub fn view(&self, tensor: Tensor, subject: &str) -> (View, Vec<Step<Int>>, Vec<Rule>) {
        let modes = Vec::from_iter(tensor.layout().leaves());
        let Widths { element, internal, .. } = self.widths;
        let mut steps = vec![None; modes.len()];
        let (mut extents, mut strides, mut rules) = (Vec::new(), Vec::new(), Vec::new());
        for (at, dimension) in self.list.iter().enumerate() {
            let (extent, stride, scales) = match dimension.unit {
                None => merge(&modes, dimension, subject, &mut rules),
                Some(unit) => self.fold_into(unit, &modes, dimension, subject, &mut rules),
            };
            let basis = Basis::new(&[at]).or_fail();
            for (&mode, scale) in dimension.modes.iter().zip(scales) {
                steps[mode] = Some(Step { scale: scale * self.scale(at), basis });
            }
            extents.push(extent);
            strides.push(stride);
        }
        for (&Mode { extent, stride }, _) in modes.iter().zip(&steps).filter(|it| it.1.is_none()) {
            let message = format!(
                "TMA needs the extent 1 or the stride 0 in each mode of {subject} that its \
                 descriptor leaves out, and one has the extent {{}}"
            );
            let holds = extent.less_or_equal(1) | stride.scale.equal(0);
            rules.push(Rule { holds, message, value: extent });
        }
        rules.push(super::rules::of_contiguous(modes[self.contiguous_mode()]));
        let row = extents[0] * self.scale(0);
        let message = format!(
            "TMA needs whole {internal}-bit elements in each row of {subject}, and one has {{}} of \
             {element} bits"
        );
        rules.push(Rule { holds: (row % self.divisor()).equal(0), message, value: extents[0] });
        extents[0] = row / self.divisor();
        let stride_bits = strides[1..].iter().map(|&it| it * element).collect();
        let view = View { address: tensor.pointer().address(), extents, stride_bits };
        let steps = steps.into_iter().map(|it| it.unwrap_or(Step::integer(0.into())));
        (view, steps.collect(), rules)
    }

    /// The extent and stride of a dimension that steps by `unit`, and each mode's step along it.
    fn fold_into(
        &self,
        unit: i64,
        modes: &[Mode<Int>],
        dimension: &Dimension,
        subject: &str,
        rules: &mut Vec<Rule>,
    ) -> (Int, Int, Vec<Int>) {
        let (mut last, mut scales, mut is_empty) = (Int::from(0), Vec::new(), Pred::from(false));
        for &mode in &dimension.modes {
            let (extent, stride) = (modes[mode].extent, modes[mode].stride.scale);
            let is_step = (stride % unit).equal(0) & stride.greater_or_equal(0);
            let message = format!(
                "TMA needs each stride of {subject} past its fourth dimension to be a multiple of \
                 {unit} from 0 up, and one is {{}}"
            );
            rules.push(Rule { holds: is_step | extent.less_or_equal(1), message, value: stride });
            let message = format!(
                "TMA needs whole tiles of {} in each mode of {subject} past its fourth dimension, \
                 and one has the extent {{}}",
                self.spans[mode]
            );
            rules.push(Rule {
                holds: (extent % self.spans[mode]).equal(0),
                message,
                value: extent,
            });
            scales.push(stride / unit);
            last += (extent - 1) * (stride / unit);
            is_empty = extent.equal(0) | is_empty;
        }
        (is_empty.select(0, last + 1).to_int(), unit.into(), scales)
    }
}

impl Widths {
    /// Whether a box can have rows of so many of the tensor's elements.
    fn suit_row(self, extent: i64) -> bool {
        let bits = extent * self.element;
        bits % ROW_BITS == 0 && (self.swizzle == 0 || bits == self.swizzle)
    }
}

/// The extent and stride of a dimension whose modes coalesce, and each mode's step along it.
fn merge(
    modes: &[Mode<Int>],
    dimension: &Dimension,
    subject: &str,
    rules: &mut Vec<Rule>,
) -> (Int, Int, Vec<Int>) {
    let first = modes[dimension.modes[0]].stride.scale;
    let (mut extent, mut scales) = (Int::from(1), Vec::new());
    for &mode in &dimension.modes {
        let stride = modes[mode].stride.scale;
        if !stride.provably_equal(first * extent) {
            let message = format!(
                "TMA needs the modes of {subject} that its descriptor merges to be contiguous, and \
                 one has the stride {{}}"
            );
            let holds = stride.equal(first * extent) | modes[mode].extent.less_or_equal(1);
            rules.push(Rule { holds, message, value: stride });
        }
        scales.push(extent);
        extent *= modes[mode].extent;
    }
    (extent, first, scales)
}

/// Cuts a box into equal shares, along its outermost dimensions.
pub(super) fn share(extents: &mut [i64], ctas: i64) {
    ensure!((1..=16).contains(&ctas), Value, "1 to 16 CTAs can share a tile, not {ctas}");
    let mut left = ctas;
    for extent in extents.iter_mut().rev() {
        if *extent % left == 0 {
            return *extent /= left;
        } else if left % *extent != 0 {
            break;
        }
        (left, *extent) = (left / *extent, 1);
    }
    refuse!(Layout, "{ctas} CTAs cannot share this tile equally")
}
