//! Which of a real tensor's extents and strides a program is compiled for, and which may change.

use std::fmt;

use ferrocute::{DType, DeviceKind, Extent, Stride, SymInt, TensorSpec, Width};
use smallvec::SmallVec;

use super::dlpack::View;

/// What compiled code assumes of one extent or stride.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mark {
    Static(i64),
    Dynamic { divisibility: u64, width: Width },
}

impl Mark {
    fn extent(extent: i64, divisibility: u64) -> Self {
        let width = if extent > i32::MAX.into() { Width::I64 } else { Width::I32 };
        Mark::Dynamic { divisibility, width }
    }

    pub fn is_dynamic(self) -> bool {
        matches!(self, Mark::Dynamic { .. })
    }

    fn to_spec<T: From<i64> + From<SymInt>>(self) -> T {
        match self {
            Mark::Static(value) => value.into(),
            Mark::Dynamic { divisibility, width } => {
                SymInt::new().with_width(width).divisible_by(divisibility).into()
            }
        }
    }

    /// Two words that tell it from every other mark.
    pub fn key(self) -> [u64; 2] {
        match self {
            Mark::Static(value) => [0, value as u64],
            Mark::Dynamic { divisibility, width } => [1 + width as u64, divisibility],
        }
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Mark::Static(value) => write!(f, "{value}"),
            Mark::Dynamic { divisibility: 1, width: Width::I32 } => f.write_str("?"),
            Mark::Dynamic { divisibility: 1, width: Width::I64 } => f.write_str("?{i64}"),
            Mark::Dynamic { divisibility, width: Width::I32 } => {
                write!(f, "?{{div={divisibility}}}")
            }
            Mark::Dynamic { divisibility, .. } => write!(f, "?{{i64 div={divisibility}}}"),
        }
    }
}

/// What compiled code assumes of a real tensor.
#[derive(Clone, Debug)]
pub(super) struct Marks {
    pub alignment: u64,
    pub shape: SmallVec<[Mark; 4]>,
    pub strides: SmallVec<[Mark; 4]>,
}

impl Marks {
    /// Exactly this tensor's layout, but for what is symbolic in a fake one.
    pub fn fixed(view: &View, alignment: u64, width: Width) -> Self {
        let symbolic = view.fake.unwrap_or_default();
        let shape =
            view.shape.iter().enumerate().map(|(mode, &extent)| match symbolic.shape >> mode & 1 {
                0 => Mark::Static(extent),
                _ => Mark::extent(extent, 1),
            });
        let strides = view.strides.iter().enumerate().map(|(mode, &stride)| {
            match symbolic.strides >> mode & 1 {
                0 => Mark::Static(stride),
                _ => Mark::Dynamic { divisibility: 1, width },
            }
        });
        Marks { alignment, shape: shape.collect(), strides: strides.collect() }
    }

    /// Any layout with stride 1 along `leading`, which broadcasts where this tensor does.
    pub fn dynamic(view: &View, alignment: u64, leading: Option<usize>, width: Width) -> Self {
        let (shape, strides) = dynamic_modes(view, leading, width).unzip();
        Marks { alignment, shape, strides }
    }

    /// Makes one extent of a compact tensor dynamic. `order` lists its modes from the slowest on.
    pub fn mark_compact_dynamic(
        &mut self,
        view: &View,
        mode: usize,
        order: &[usize],
        divisibility: u64,
        width: Width,
    ) -> Result<(), String> {
        let mut sorted = order.to_vec();
        sorted.sort_unstable();
        if !sorted.into_iter().eq(0..view.shape.len()) {
            return Err(format!(
                "the stride order {order:?} must list each mode of the tensor once"
            ));
        }
        let (extent, mut size) = (view.shape[mode], 1_i64);
        if divisibility == 0 || !(extent as u64).is_multiple_of(divisibility) {
            return Err(format!("shape[{mode}] is {extent}, not a multiple of {divisibility}"));
        }
        for &inner in order.iter().rev().filter(|&&it| view.shape[it] != 1 && !view.is_empty()) {
            if view.strides[inner] != size {
                return Err(format!(
                    "shape {:?} with strides {:?} is not compact in the stride order {order:?}",
                    view.shape, view.strides
                ));
            }
            size = size.saturating_mul(view.shape[inner]);
        }

        self.shape[mode] = Mark::extent(extent, divisibility);
        let (mut factor, mut is_dynamic) = (1_u64, false);
        for &inner in order.iter().rev() {
            self.strides[inner] = match self.shape[inner] {
                Mark::Static(1) => Mark::Static(0),
                _ if is_dynamic => Mark::Dynamic { divisibility: factor.max(1), width },
                _ => Mark::Static(factor as i64),
            };
            is_dynamic |= self.shape[inner].is_dynamic();
            factor = factor.saturating_mul(self.shape[inner].key()[1]);
        }
        Ok(())
    }

    pub fn to_spec(&self, dtype: DType, device: DeviceKind) -> TensorSpec {
        // The rows of a packed tensor are whole bytes.
        let even = |mark: Mark, is_needed: bool| match mark {
            Mark::Dynamic { divisibility, width } if is_needed && divisibility % 2 == 1 => {
                Mark::Dynamic { divisibility: divisibility.saturating_mul(2), width }
            }
            _ => mark,
        };
        let modes = self.shape.iter().zip(&self.strides).map(|(&extent, &stride)| {
            let extent = even(extent, dtype.is_packed() && stride == Mark::Static(1));
            (extent.to_spec::<Extent>(), even(stride, dtype.is_packed()).to_spec::<Stride>())
        });
        let (shape, strides): (Vec<Extent>, Vec<Stride>) = modes.unzip();
        TensorSpec::strided(dtype, shape, strides).aligned(self.alignment).on(device)
    }
}

/// The marks of each mode's extent and stride in [`Marks::dynamic`].
#[inline]
pub(super) fn dynamic_modes(
    view: &View,
    leading: Option<usize>,
    width: Width,
) -> impl Iterator<Item = (Mark, Mark)> {
    view.shape.iter().zip(&view.strides).enumerate().map(move |(mode, (&extent, &stride))| {
        let stride = match stride {
            _ if leading == Some(mode) => Mark::Static(1),
            0 if extent > 1 && !view.is_empty() => Mark::Static(0),
            _ => Mark::Dynamic { divisibility: 1, width },
        };
        (Mark::extent(extent, 1), stride)
    })
}

/// The last mode with stride 1 and more than one element, else the last with stride 1.
pub(super) fn leading_mode(view: &View) -> Option<usize> {
    let dense = (0..view.shape.len()).filter(|&mode| view.strides[mode] == 1);
    dense.max_by_key(|&mode| view.shape[mode] > 1)
}

/// The modes from the largest stride to the smallest. Of two with one stride, the one of size 1 is
/// the faster, as in a compact tensor, and otherwise the later.
pub(super) fn stride_order(view: &View) -> Vec<usize> {
    let mut order: Vec<_> = (0..view.shape.len()).collect();
    order.sort_by_key(|&mode| std::cmp::Reverse((view.strides[mode], view.shape[mode] != 1)));
    order
}
