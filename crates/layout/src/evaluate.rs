//! Evaluating a layout, with as little integer code as the coordinate allows.

use std::fmt::Display;

use crate::coalesce::merged;
use crate::error::{during, ensure, error};
use crate::integer::{add, div, is, mul, rem};
use crate::layout::Modes;
use crate::tree::ShortVec;
use crate::{
    Basis, Index, IntTuple, Integer, IntoCoord, IntoIntTuple, Layout, Mode, Offset, Result, Step,
    Tree,
};

/// A sum of steps. Its static part is added last, so that addresses share their run-time part.
struct Sum<I>(ShortVec<Term<I>>);

#[derive(Clone, Copy)]
struct Term<I> {
    basis: Basis,
    fixed: I,
    varying: I,
}

impl<I: Integer> Sum<I> {
    /// Zero along every basis element of a layout.
    fn zero(layout: &Layout<I>) -> Self {
        let mut sum = Sum(ShortVec::new());
        for mode in layout.leaves().filter(|mode| !mode.stride.is_zero()) {
            sum.term(mode.stride.basis);
        }
        sum
    }

    fn term(&mut self, basis: Basis) -> &mut Term<I> {
        let place = self.0.iter().position(|term| term.basis == basis).unwrap_or_else(|| {
            self.0.push(Term { basis, fixed: 0.into(), varying: 0.into() });
            self.0.len() - 1
        });
        &mut self.0[place]
    }

    fn add(&mut self, count: I, step: Step<I>) -> Result<()> {
        let distance = mul(count, step.scale)?;
        let term = self.term(step.basis);
        let part = if distance.as_static().is_some() { &mut term.fixed } else { &mut term.varying };
        *part = add(*part, distance)?;
        Ok(())
    }

    /// Adds the offset of the position `index` of a mode.
    fn add_position(&mut self, mode: &Modes<I>, mut index: I) -> Result<()> {
        if is(index, 0) {
            return Ok(());
        }
        let leaves = merged(mode)?;
        let used = leaves.iter().rposition(|leaf| !leaf.stride.is_zero()).map_or(0, |i| i + 1);
        for (i, leaf) in leaves[..used].iter().enumerate() {
            if !leaf.stride.is_zero() {
                let is_last = i + 1 == leaves.len();
                self.add(if is_last { index } else { rem(index, leaf.extent)? }, leaf.stride)?;
            }
            if i + 1 < used {
                index = div(index, leaf.extent)?;
            }
        }
        Ok(())
    }
}

/// The offset of terms whose paths agree on their first `level` indices.
fn gather<I: Integer>(terms: &[Term<I>], level: usize) -> Result<Offset<I>> {
    let Some(last) = terms.iter().filter_map(|term| term.basis.path().get(level)).max() else {
        let total = terms.first().map_or(Ok(0.into()), |term| add(term.varying, term.fixed));
        return total.map(Tree::Leaf);
    };
    Tree::try_tuple((0..=*last).map(|index| {
        let along = terms.iter().filter(|term| term.basis.path().get(level) == Some(&index));
        gather(&along.copied().collect::<ShortVec<_>>(), level + 1)
    }))
}

impl<I: Integer> Layout<I> {
    /// The offset of a coordinate. An integer stands for any mode, leftmost leaf fastest.
    ///
    /// No bounds are checked: a mode continues along its last leaf.
    ///
    /// ```
    /// # use ferrocute_layout::*;
    /// let layout: Layout = "(4,(2,3)):(100,(1,10))".parse()?;
    /// assert_eq!(layout.crd2idx((1, (1, 2)))?, Tree::Leaf(121));
    /// assert_eq!(layout.at((1, 5))?, 121);
    /// assert_eq!(layout.at(21)?, 121);
    /// # Ok::<(), LayoutError>(())
    /// ```
    pub fn crd2idx(&self, coord: impl IntoIntTuple<I>) -> Result<Offset<I>> {
        self.evaluate(&coord.into_int_tuple(), |&index| index)
    }

    /// The offset of a coordinate whose leaves stand for the positions that `position` gives.
    fn evaluate<T: Display>(&self, coord: &Tree<T>, position: fn(&T) -> I) -> Result<Offset<I>> {
        let mut sum = Sum::zero(self);
        (self.0.walk_with(coord, &mut |mode, leaf| sum.add_position(mode, position(leaf))))
            .and_then(|()| gather(&sum.0, 0))
            .map_err(during!("evaluate {self} at {coord}"))
    }

    /// The offset of a coordinate as an integer. The layout must have no basis strides.
    pub fn at(&self, coord: impl IntoIntTuple<I>) -> Result<I> {
        let offset = self.crd2idx(coord)?.as_leaf().copied();
        offset.ok_or_else(|| error!(Invalid, "{self} gives coordinates, not integers"))
    }

    /// The offset of a coordinate whose keep markers count as 0.
    pub fn offset(&self, coord: impl IntoCoord<I>) -> Result<Offset<I>> {
        self.evaluate(&coord.into_coord(), |index| match *index {
            Index::At(position) => position,
            Index::Keep => 0.into(),
        })
    }

    /// Where a slice starts, and its layout.
    ///
    /// Law: `offset + slice(c)` is `self` at `coord` with `c` in place of the keep markers.
    pub fn slice_and_offset(&self, coord: impl IntoCoord<I>) -> Result<(Offset<I>, Self)> {
        let coord = coord.into_coord();
        let slice = self.slice(&coord)?;
        Ok((self.offset(coord)?, slice))
    }

    /// The offsets along one mode through a coordinate, as bits of a mask that is still to be
    /// shifted left by the returned amount: CuTe's `make_layout_image_mask`, for multicast.
    ///
    /// ```
    /// # use ferrocute_layout::*;
    /// let cluster: Layout = Layout::column_major((2, 4, 1))?;
    /// assert_eq!(cluster.image_mask((1, 2, 0), 1)?, (0b0101_0101, 1));
    /// # Ok::<(), LayoutError>(())
    /// ```
    pub fn image_mask(&self, coord: impl IntoIntTuple<I>, mode: usize) -> Result<(u16, I)> {
        let fits = |all: &Layout| {
            all.leaves().all(|leaf| leaf.stride.scale >= 0) && matches!(all.cosize(), Ok(1..=16))
        };
        let all = self.to_static().filter(fits);
        let all =
            all.ok_or_else(|| error!(Invalid, "{self} must have static offsets from 0 to 15"))?;
        let along = all.mode(mode)?.filter_zeros();
        let mask = (0..along.size()).try_fold(0, |mask, i| Ok(mask | 1 << along.at(i)?))?;
        let coord = self.shape().idx2crd(coord)?;
        let mut others = coord.modes().to_vec();
        others[mode] = Tree::Leaf(0.into());
        Ok((mask, self.at(others)?))
    }

    /// The coordinate, nested as the shape is, that has this offset.
    ///
    /// Law: `self(self.get_hier_coord(self(c))) == self(c)`. Each stride must be a multiple of the
    /// span of the next smaller one, as in any compact layout; zero strides give the position 0.
    pub fn get_hier_coord(&self, offset: I) -> Result<IntTuple<I>> {
        let digit = |mode: &Mode<I>| match mode.stride.expect_integer()? {
            stride if is(stride, 0) || is(mode.extent, 1) => Ok(0.into()),
            stride => rem(div(offset, stride)?, mode.extent),
        };
        (self.check_digits().and_then(|()| self.0.try_map(digit)))
            .map_err(during!("find the coordinate of {offset} in {self}"))
    }

    /// Refuses static strides that do not split an offset into digits.
    fn check_digits(&self) -> Result<()> {
        let fixed = |mode: Mode<I>| mode.stride.scale.as_static().zip(mode.extent.as_static());
        let mut leaves: ShortVec<_> =
            self.leaves().filter_map(fixed).filter(|&(d, n)| d != 0 && n > 1).collect();
        leaves.sort_unstable();
        let mut span = 1;
        for (stride, extent) in leaves {
            ensure!(
                stride > 0 && stride % span == 0,
                NoLayout,
                "the stride {stride} is not a positive multiple of {span}"
            );
            span = mul(stride, extent)?;
        }
        Ok(())
    }

    /// The coordinate that has this offset, with one integer for each top-level mode.
    pub fn get_flat_coord(&self, offset: I) -> Result<IntTuple<I>> {
        let coord = self.get_hier_coord(offset)?;
        if coord.depth() < 2 {
            return Ok(coord);
        }
        let shape = self.shape();
        Tree::try_tuple(shape.pairs(&coord)?.map(|(mode, at)| mode.crd2idx(at).map(Tree::Leaf)))
    }
}
