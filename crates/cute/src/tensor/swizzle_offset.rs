//! Moves the offset of a swizzled tensor into its pointer, as CuTe's slicing does.

use ferrocute_ir::{DType, Effect, Instruction};
use ferrocute_layout::Swizzle;

use super::TensorIterator;
use crate::{Arithmetic, Int, Layout, OrFail, Tensor, gpu};

/// The bits that a swizzle reads or flips.
fn touched(swizzle: Swizzle) -> i64 {
    let mask = swizzle.mask() as i64;
    mask | swizzle.apply(mask)
}

/// The bits within a period that a layout's offsets can have, if each has a mode's bit to itself.
fn bits_of(layout: &Layout, period: i64) -> Option<i64> {
    let mut bits = 0;
    for mode in layout.to_static()?.leaves() {
        let (mut extent, mut stride) = (mode.extent, mode.stride.scale);
        while extent > 1 && stride % period != 0 {
            if extent % 2 != 0 || stride.count_ones() != 1 || bits & stride != 0 {
                return None;
            }
            (bits, extent, stride) = (bits | stride, extent / 2, stride * 2);
        }
    }
    Some(bits)
}

/// The layout with a mode for each touched bit, whose stride is how far that bit moves from `start`.
fn folded(layout: &Layout, swizzle: Swizzle, start: Int) -> Layout {
    if layout.depth() > 0 {
        return Layout::from_modes(layout.modes().map(|it| folded(&it, swizzle, start))).or_fail();
    }
    let mode = layout.leaves().next().expect("it is one mode");
    let (mut extent, mut stride) = (mode.extent.expect_static(), mode.stride.scale.expect_static());
    let (mut modes, mut run) = (Vec::new(), 1);
    while extent > 1 && stride % swizzle.period() as i64 != 0 {
        if stride & touched(swizzle) == 0 {
            run *= 2;
        } else {
            modes.extend((run > 1).then(|| crate::layout(run, stride / run)));
            let step = swizzle.apply(start + stride) - swizzle.apply(start);
            modes.push(crate::layout(2, step));
            run = 1;
        }
        (extent, stride) = (extent / 2, stride * 2);
    }
    if run * extent > 1 || modes.is_empty() {
        modes.push(crate::layout(run * extent, stride / run));
    }
    if modes.len() == 1 { modes.remove(0) } else { Layout::from_modes(modes).or_fail() }
}

/// Returns `start`, and makes the kernel trap if it is used while it has one of `bits`.
fn without_bits(start: Int, bits: i64) -> Int {
    let text = "{ .reg .pred overlaps; setp.ne.u32 overlaps, $1, 0; \
                @overlaps trap /* a swizzled tile starts inside its own pattern */; mov.u32 $0, 0; }";
    let overlap = start.apply(Arithmetic::And, bits).to(DType::U32);
    let zero = gpu::instruction(Instruction::new(text, Effect::Reads), &[overlap], &[DType::I32]);
    start + zero[0].to_int().assume_multiple_of(1 << 30)
}

impl Tensor {
    /// Moves as much of a swizzled layout's offset into the pointer as is proved to commute with
    /// the swizzle. Where the layout never has both a bit that the swizzle reads and
    /// the one that this flips, that is all of it, and the swizzle becomes run-time strides.
    pub fn fold_swizzle_offset(self) -> Tensor {
        let TensorIterator::Swizzled { pointer, swizzle, start } = self.iterator() else {
            return self;
        };
        if start.as_static() == Some(0) {
            return self;
        }
        let (layout, period) = (self.layout(), swizzle.period() as i64);
        let ones = start.to_scalar().facts().ones as i64;
        let can_check = start.as_static().is_none() && crate::is_in_kernel();
        let kept = match bits_of(&layout, period).filter(|bits| can_check || bits & ones == 0) {
            Some(bits) if (swizzle.apply(bits) ^ bits) & bits == 0 => {
                let checked = if bits & ones == 0 { start } else { without_bits(start, bits) };
                let layout = folded(&layout, swizzle, checked);
                return Tensor::new(pointer + swizzle.apply(start), layout);
            }
            Some(bits) if bits & ones == 0 => start.apply(Arithmetic::And, touched(swizzle)),
            _ => start.apply(Arithmetic::And, period - 1),
        };
        let iterator =
            TensorIterator::Swizzled { pointer: pointer + (start - kept), swizzle, start: kept };
        Tensor::from_iterator(iterator, layout)
    }
}
