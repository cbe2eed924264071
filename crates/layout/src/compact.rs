//! Layouts made from a shape. A compact layout gives a mode of static extent 1 the stride 0.

use crate::error::{during, ensure, error};
use crate::integer::{ceil_div, is, mul};
use crate::layout::Modes;
use crate::tree::ShortVec;
use crate::{Basis, IntTuple, Integer, IntoIntTuple, Layout, Mode, Result, Step, Tree};

impl<I: Integer> Layout<I> {
    /// The compact layout whose leftmost leaf runs fastest: CuTe's `make_layout(shape)`.
    pub fn column_major(shape: impl IntoIntTuple<I>) -> Result<Self> {
        Self::packed(&shape.into_int_tuple(), |_| Some(0))
    }

    /// The compact layout whose rightmost leaf runs fastest.
    pub fn row_major(shape: impl IntoIntTuple<I>) -> Result<Self> {
        Self::packed(&shape.into_int_tuple(), |leaf| Some(std::cmp::Reverse(leaf)))
    }

    /// The compact layout whose modes run from the lowest `order`, the fastest, to the highest.
    /// Ties, and the leaves of a mode that has one order, go from left to right.
    ///
    /// ```
    /// # use ferrocute_layout::*;
    /// let layout: Layout = Layout::ordered((4, (2, 3), 5), (2, 0, 1))?;
    /// assert_eq!(layout.to_string(), "(4,(2,3),5):(30,(1,2),6)");
    /// # Ok::<(), LayoutError>(())
    /// ```
    pub fn ordered(shape: impl IntoIntTuple<I>, order: impl IntoIntTuple<I>) -> Result<Self> {
        let (shape, order) = (shape.into_int_tuple(), order.into_int_tuple());
        let mut ranks = ShortVec::new();
        shape
            .walk_with(&order, &mut |mode, rank| {
                let rank = rank.as_static().ok_or_else(|| error!(Invalid, "it must be static"))?;
                ranks.extend(mode.leaves().map(|_| rank));
                Ok(())
            })
            .map_err(during!("lay out {shape} in the order {order}"))?;
        Self::packed(&shape, |leaf| Some(ranks[leaf]))
    }

    /// Packs the leaves in the order of their keys. A leaf with no key gets the stride 0.
    fn packed<K: Ord>(shape: &IntTuple<I>, key: impl Fn(usize) -> Option<K>) -> Result<Self> {
        let mut leaves: ShortVec<_> = shape.leaves().map(|&n| Mode::new(n, 0.into())).collect();
        let takes_room = |&leaf: &usize| key(leaf).is_some() && !is(leaves[leaf].extent, 1);
        let mut order: ShortVec<_> = (0..leaves.len()).filter(takes_room).collect();
        order.sort_by_key(|&leaf| key(leaf));
        let mut last = Mode::new(I::from(1), I::from(1));
        for leaf in order {
            let extent = if is(last.extent, 0) { 1.into() } else { last.extent };
            leaves[leaf].stride = last.stride.times(extent).map_err(during!("lay out {shape}"))?;
            last = leaves[leaf];
        }
        let mut leaves = leaves.into_iter();
        Self::checked(shape.map(|_| leaves.next().expect("one mode for each leaf")))
    }

    /// The layout that maps each coordinate of a shape to itself. It keeps counting past the edge
    /// of every mode, one of extent 1 included.
    ///
    /// ```
    /// # use ferrocute_layout::*;
    /// let identity: Layout = Layout::identity(((2, 3), 4))?;
    /// assert_eq!(identity.to_string(), "((2,3),4):((1@0@0,1@1@0),1@1)");
    /// assert_eq!(identity.crd2idx((5, 9))?.to_string(), "((1,2),9)");
    /// # Ok::<(), LayoutError>(())
    /// ```
    pub fn identity(shape: impl IntoIntTuple<I>) -> Result<Self> {
        fn along<I: Integer>(shape: &IntTuple<I>, basis: Basis) -> Result<Modes<I>> {
            match *shape {
                Tree::Leaf(extent) => {
                    Ok(Tree::Leaf(Mode { extent, stride: Step { scale: 1.into(), basis } }))
                }
                Tree::Tuple(ref modes) => Tree::try_tuple(
                    modes.iter().enumerate().map(|(i, mode)| along(mode, basis.child(i)?)),
                ),
            }
        }
        Self::checked(along(&shape.into_int_tuple(), Basis::NONE)?)
    }

    /// The compact layout of this shape whose strides are in the same order. Zero strides stay
    /// zero. Run-time and basis strides count as the largest, from left to right.
    ///
    /// ```
    /// # use ferrocute_layout::*;
    /// let layout: Layout = "(4,3,5):(100,0,2)".parse()?;
    /// assert_eq!(layout.make_layout_like()?.to_string(), "(4,3,5):(5,0,1)");
    /// # Ok::<(), LayoutError>(())
    /// ```
    pub fn make_layout_like(&self) -> Result<Self> {
        let keys: ShortVec<_> = self.leaves().map(stride_order).collect();
        Self::packed(&self.shape(), |leaf| Some(keys[leaf]).filter(|&key| key != 0))
    }

    /// A compact layout for registers: mode 0 comes first, column-major with its zero strides
    /// kept, and the other modes follow in the order of their strides.
    pub fn make_fragment_like(&self) -> Result<Self> {
        let shape = self.shape();
        if self.rank() < 2 || shape.to_static().is_none() {
            return Self::column_major(shape);
        }
        let first = shape.modes()[0].leaves().count();
        let keys: ShortVec<_> = self.leaves().map(stride_order).collect();
        Self::packed(&shape, |leaf| match leaf < first {
            true => (keys[leaf] != 0).then_some(None),
            false => Some(Some(keys[leaf])),
        })
    }

    /// This function over the coordinates of another shape: its composition with that shape's
    /// column-major layout.
    pub fn with_shape(&self, shape: impl IntoIntTuple<I>) -> Result<Self> {
        self.composition(Self::column_major(shape)?)
    }

    /// The bytes that the layout spans with elements of so many bits: CuTe's `size_in_bytes`.
    pub fn size_in_bytes(&self, element_bits: u32) -> Result<I> {
        ensure!(element_bits > 0, Invalid, "an element has at least one bit");
        ceil_div(mul(self.cosize()?, i64::from(element_bits).into())?, 8.into())
    }
}

fn stride_order<I: Integer>(mode: Mode<I>) -> u64 {
    mode.stride.as_integer().and_then(I::as_static).map_or(u64::MAX, i64::unsigned_abs)
}
