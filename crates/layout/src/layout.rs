//! The layout type and the operations that only rearrange its modes.

use std::fmt::{self, Debug, Display};
use std::ops::Range;

use crate::error::{during, ensure, error};
use crate::integer::{add, bounds, max, mul, product, sub};
use crate::tree::ShortVec;
use crate::{
    Basis, IntTuple, Integer, IntoCoord, IntoIntTuple, IntoStride, MAX_DEPTH, MAX_LEAVES, Result,
    Step, Stride, Tree,
};

/// A function from coordinates to offsets, written `shape:stride`. Cloning is cheap.
///
/// No static extent is negative, and the strides can be added to one another. The static part of
/// the size and of every offset fits an `i64`, unless the integers have an
/// [`Integer::ON_OVERFLOW`]. Past its size, a layout continues along its last leaf.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Layout<I = i64>(pub(crate) Modes<I>);

/// A layout whose invariants have not been checked yet.
pub(crate) type Modes<I> = Tree<Mode<I>>;

/// The leaves of a flat layout.
pub(crate) type Leaves<I> = ShortVec<Mode<I>>;

/// One leaf of a layout.
#[derive(Clone, Copy, Debug, derive_more::Display, PartialEq, Eq, Hash)]
#[display("{extent}:{stride}")]
pub struct Mode<I = i64> {
    /// The number of positions.
    pub extent: I,
    /// The distance between neighbours.
    pub stride: Step<I>,
}

impl<I: Integer> Mode<I> {
    pub(crate) fn new(extent: I, stride: I) -> Self {
        Mode { extent, stride: Step::integer(stride) }
    }

    /// The mode `1:0`.
    pub(crate) fn unit() -> Self {
        Self::new(1.into(), 0.into())
    }

    /// A flat layout of some leaves: `1:0` for none, and no tuple around one.
    pub(crate) fn join(leaves: &[Self]) -> Modes<I> {
        match leaves {
            [] => Tree::Leaf(Self::unit()),
            [leaf] => Tree::Leaf(*leaf),
            _ => Tree::tuple(leaves.iter().copied().map(Tree::Leaf)),
        }
    }
}

impl<I: Integer> Layout<I> {
    /// The layout `shape:stride`. The two must have the same nesting.
    pub fn new(shape: impl IntoIntTuple<I>, stride: impl IntoStride<I>) -> Result<Self> {
        let (shape, stride) = (shape.into_int_tuple(), stride.into_stride());
        ensure!(
            shape.congruent(&stride),
            Mismatch,
            "the shape {shape} and the stride {stride} are nested differently"
        );
        let mut steps = stride.leaves().map(|&s| if s.is_zero() { Step::zero() } else { s });
        let modes = shape.map(|&extent| Mode { extent, stride: steps.next().expect("congruent") });
        Self::checked(modes)
    }

    /// The layout whose modes are these layouts: CuTe's `make_layout(a, b, ...)`.
    pub fn from_modes(modes: impl IntoIterator<Item = Self>) -> Result<Self> {
        Self::checked(Tree::tuple(modes.into_iter().map(|mode| mode.0)))
    }

    /// The layout `1:0`.
    pub fn unit() -> Self {
        Layout(Tree::Leaf(Mode::unit()))
    }

    /// Checks the invariants.
    pub(crate) fn checked(modes: Modes<I>) -> Result<Self> {
        ensure!(modes.depth() <= MAX_DEPTH, Limit, "a layout nests at most {MAX_DEPTH} deep");
        let layout = Layout(modes);
        let mut bases = ShortVec::<Basis>::new();
        for (count, Mode { extent, stride }) in layout.leaves().enumerate() {
            ensure!(count < MAX_LEAVES, Limit, "a layout has at most {MAX_LEAVES} leaves");
            let extent = extent.as_static().unwrap_or(1);
            ensure!(extent >= 0, Invalid, "the layout {layout} has a negative extent");
            if !stride.is_zero() && !bases.contains(&stride.basis) {
                let nested = |other: &Basis| {
                    other.path().iter().zip(stride.basis.path()).all(|(a, b)| a == b)
                };
                ensure!(
                    !bases.iter().any(nested),
                    Invalid,
                    "the strides of {layout} would add an integer to a tuple"
                );
                bases.push(stride.basis);
            }
        }
        ensure!(
            I::ON_OVERFLOW.is_some() || layout.fits_64_bits(),
            Limit,
            "the size or an offset of {layout} overflows 64 bits"
        );
        Ok(layout)
    }

    /// Whether the static part of the size and of every offset fits an `i64`.
    fn fits_64_bits(&self) -> bool {
        let add = |(size, span): (i64, i64), Mode { extent, stride }: Mode<I>| {
            let extent = extent.as_static().unwrap_or(1).max(1);
            let scale = stride.scale.as_static().unwrap_or(0).checked_abs()?;
            Some((size.checked_mul(extent)?, span.checked_add(scale.checked_mul(extent - 1)?)?))
        };
        self.leaves().try_fold((1, 1), add).is_some()
    }

    /// The extents.
    pub fn shape(&self) -> IntTuple<I> {
        self.0.map(|mode| mode.extent)
    }

    /// The strides.
    pub fn stride(&self) -> Stride<I> {
        self.0.map(|mode| mode.stride)
    }

    /// The nesting, with the extent and stride of each leaf.
    pub fn tree(&self) -> &Tree<Mode<I>> {
        &self.0
    }

    /// The leaves, from left to right.
    pub fn leaves(&self) -> impl Iterator<Item = Mode<I>> {
        self.0.leaves().copied()
    }

    /// The top-level modes.
    pub fn modes(&self) -> impl ExactSizeIterator<Item = Self> + DoubleEndedIterator {
        self.0.modes().iter().cloned().map(Layout)
    }

    /// The number of top-level modes.
    pub fn rank(&self) -> usize {
        self.0.rank()
    }

    /// The levels of nesting: 0 for a single leaf.
    pub fn depth(&self) -> usize {
        self.0.depth()
    }

    /// The number of coordinates.
    pub fn size(&self) -> I {
        product(self.leaves().map(|mode| mode.extent)).unwrap_or_else(|_| {
            let handler = I::ON_OVERFLOW.expect("without one, a layout's size fits 64 bits");
            handler(error!(Limit, "the size of {self} overflows 64 bits"))
        })
    }

    /// The distance from the lowest offset to one past the highest; 0 if statically empty.
    pub fn cosize(&self) -> Result<I> {
        if self.is_empty() {
            return Ok(0.into());
        }
        let mut span = I::from(1);
        for mode in self.leaves() {
            let stride =
                mode.stride.expect_integer().map_err(during!("take the cosize of {self}"))?;
            let forward = *bounds(stride).start() >= 0;
            let length = if forward { stride } else { max(stride, sub(0.into(), stride)?)? };
            span = add(span, mul(sub(mode.extent, 1.into())?, length)?)?;
        }
        Ok(span)
    }

    /// Whether an extent is a static 0.
    pub fn is_empty(&self) -> bool {
        self.leaves().any(|mode| mode.extent.as_static() == Some(0))
    }

    /// Whether the layout gives coordinates rather than integers.
    pub fn has_basis(&self) -> bool {
        self.leaves().any(|mode| mode.stride.basis != Basis::NONE)
    }

    /// Whether every extent and stride is static.
    pub fn is_static(&self) -> bool {
        self.leaves().all(|m| m.extent.as_static().and(m.stride.scale.as_static()).is_some())
    }

    /// Returns this layout over `i64`, if it is static and its size and offsets fit 64 bits.
    pub fn to_static(&self) -> Option<Layout> {
        let fixed = |Mode { extent, stride }: &Mode<I>| {
            let stride = Step { scale: stride.scale.as_static()?, basis: stride.basis };
            Some(Mode { extent: extent.as_static()?, stride })
        };
        self.0.try_map(|mode| fixed(mode).ok_or(())).ok().map(Layout).filter(Layout::fits_64_bits)
    }

    /// One top-level mode.
    pub fn mode(&self, index: usize) -> Result<Self> {
        self.get(&[index])
    }

    /// The mode at a path of indices, outermost first.
    pub fn get(&self, path: &[usize]) -> Result<Self> {
        let mode = path.iter().try_fold(&self.0, |tree, &index| tree.modes().get(index));
        mode.cloned().map(Layout).ok_or_else(|| error!(Mismatch, "{self} has no mode {path:?}"))
    }

    /// The layout of the listed modes.
    pub fn select(&self, modes: &[usize]) -> Result<Self> {
        Self::checked(Tree::try_tuple(modes.iter().map(|&i| self.mode(i).map(|mode| mode.0)))?)
    }

    /// The layout of a range of modes.
    pub fn take(&self, range: Range<usize>) -> Result<Self> {
        self.0.take(range).map(Layout).map_err(during!("take modes of {self}"))
    }

    /// Nests a range of modes into one.
    pub fn group_modes(&self, range: Range<usize>) -> Result<Self> {
        Self::checked(self.0.group_modes(range).map_err(during!("group modes of {self}"))?)
    }

    /// The layout with one top-level mode replaced.
    pub fn replace(&self, index: usize, mode: &Self) -> Result<Self> {
        self.mode(index)?;
        Self::from_modes(
            self.modes().enumerate().map(|(i, old)| if i == index { mode.clone() } else { old }),
        )
    }

    /// The modes, and then one more.
    pub fn append(&self, mode: &Self) -> Result<Self> {
        Self::checked(self.0.append(mode.0.clone()))
    }

    /// One more mode, and then the modes.
    pub fn prepend(&self, mode: &Self) -> Result<Self> {
        Self::checked(self.0.prepend(mode.0.clone()))
    }

    /// Appends copies of a mode up to a rank. With [`Layout::unit`] this is `append_ones`.
    pub fn append_to_rank(&self, mode: &Self, rank: usize) -> Result<Self> {
        Self::checked(self.0.append_to_rank(mode.0.clone(), rank).map_err(during!("pad {self}"))?)
    }

    /// Prepends copies of a mode up to a rank.
    pub fn prepend_to_rank(&self, mode: &Self, rank: usize) -> Result<Self> {
        Self::checked(self.0.prepend_to_rank(mode.0.clone(), rank).map_err(during!("pad {self}"))?)
    }

    /// Removes all nesting from the shape and the stride. Every index keeps its offset.
    pub fn flatten(&self) -> Self {
        Layout(self.0.flatten())
    }

    /// The modes where the coordinate keeps. [`Layout::slice_and_offset`] also says where they
    /// start.
    pub fn slice(&self, coord: impl IntoCoord<I>) -> Result<Self> {
        let coord = coord.into_coord();
        self.0.slice(&coord).map(Layout).map_err(during!("slice {self} at {coord}"))
    }

    /// The modes where the coordinate has an integer.
    pub fn dice(&self, coord: impl IntoCoord<I>) -> Result<Self> {
        let coord = coord.into_coord();
        self.0.dice(&coord).map(Layout).map_err(during!("dice {self} by {coord}"))
    }
}

impl<I: Copy + Display> Display for Layout<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.0.map(|mode| mode.extent), self.0.map(|mode| mode.stride))
    }
}

impl<I: Debug> Debug for Layout<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shape = self.0.map(|mode| format!("{:?}", mode.extent));
        write!(f, "{shape}:{}", self.0.map(|mode| format!("{:?}", mode.stride)))
    }
}
