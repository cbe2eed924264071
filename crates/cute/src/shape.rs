//! The layout algebra over [`Int`], and short forms that fail the compilation instead of giving a
//! `Result`. For the rest of the algebra, call [`or_fail`](crate::OrFail::or_fail) on its results.

use std::ops::Range;

use ferrocute_layout::{self as algebra, IntoIntTuple, IntoStride, Swizzle, Tree};

use crate::control::{Carry, Leaf, Parts};
use crate::{Int, OrFail, Pred, ensure, refuse};

/// A map from coordinates to offsets.
pub type Layout = algebra::Layout<Int>;
/// A layout that ends in a swizzle of element offsets.
pub type ComposedLayout = algebra::ComposedLayout<Int>;
/// An integer or a nesting of integers: a shape, or a coordinate.
pub type IntTuple = algebra::IntTuple<Int>;

/// The layout with this shape and these strides.
pub fn layout(shape: impl IntoIntTuple<Int>, stride: impl IntoStride<Int>) -> Layout {
    Layout::new(shape, stride).or_fail()
}

/// The compact layout whose last mode has stride 1.
pub fn row_major(shape: impl IntoIntTuple<Int>) -> Layout {
    Layout::row_major(shape).or_fail()
}

/// The compact layout whose first mode has stride 1.
pub fn column_major(shape: impl IntoIntTuple<Int>) -> Layout {
    Layout::column_major(shape).or_fail()
}

/// `layout` followed by CuTe's `Swizzle<bits,base,shift>` on element offsets.
pub fn swizzled([bits, base, shift]: [i64; 3], layout: Layout) -> ComposedLayout {
    ComposedLayout::new(Swizzle::new(bits, base, shift).or_fail(), 0.into(), layout).or_fail()
}

/// Whether two layouts have the same nesting, extents and strides.
pub fn equal_layouts(x: &Layout, y: &Layout) -> Pred {
    let is_congruent = x.tree().congruent(y.tree());
    x.leaves().zip(y.leaves()).fold(is_congruent.into(), |all: Pred, (x, y)| {
        all & (x.stride.basis == y.stride.basis)
            & x.extent.equal(y.extent)
            & x.stride.scale.equal(y.stride.scale)
    })
}

/// The index of the mode with stride 1, or the path to it if it is nested. One of extent 1 counts
/// only if no other does.
pub fn leading_mode(layout: &Layout) -> Option<Tree<usize>> {
    fn find(layout: &Layout, allows_unit: bool) -> Option<Vec<usize>> {
        let Some(leaf) = layout.tree().as_leaf() else {
            return layout.modes().enumerate().find_map(|(index, mode)| {
                Some([index].into_iter().chain(find(&mode, allows_unit)?).collect())
            });
        };
        let is_unit = |int: Int| int.as_static() == Some(1);
        (is_unit(leaf.stride.as_integer()?) && (allows_unit || !is_unit(leaf.extent)))
            .then(Vec::new)
    }
    Some(match &find(layout, false).or_else(|| find(layout, true))?[..] {
        [] => Tree::Leaf(0),
        [index] => Tree::Leaf(*index),
        path => Tree::tuple(path.iter().copied().map(Tree::Leaf)),
    })
}

/// The numbers of a static range, for a loop that runs while tracing. A bare range records a loop.
pub fn unrolled<T: Into<Int>>(range: Range<T>) -> Range<i64> {
    range.start.into().expect_static()..range.end.into().expect_static()
}

/// What shapes and coordinates can do in a kernel.
pub trait Shape {
    /// The product of all integers.
    fn size(&self) -> Int;

    /// The size of each top-level mode, of which there must be `N`.
    fn sizes<const N: usize>(&self) -> [Int; N];

    /// Whether each integer of this coordinate is below its extent in a shape.
    fn within(&self, shape: impl IntoIntTuple<Int>) -> Pred;
}

impl Shape for IntTuple {
    fn size(&self) -> Int {
        self.product().or_fail()
    }

    fn sizes<const N: usize>(&self) -> [Int; N] {
        ensure!(
            self.rank() == N,
            Layout,
            "expected {N} modes here, and {self} has {}",
            self.rank()
        );
        std::array::from_fn(|mode| self.modes()[mode].size())
    }

    fn within(&self, shape: impl IntoIntTuple<Int>) -> Pred {
        let pairs = self.elem_less_pairs(&shape.into_int_tuple()).or_fail();
        pairs.into_iter().fold(true.into(), |all, (index, extent)| all & index.less(extent))
    }
}

impl Carry for ComposedLayout {
    fn visit(&mut self, parts: &mut Parts<'_>) {
        parts.fixed(format_args!("{}", self.swizzle));
        self.offset = parts.leaf(Leaf::Extent(self.offset)).to_int();
        self.layout.visit(parts);
    }
}

/// A layout that must be known while tracing. `role` says what it is for.
pub(crate) fn expect_static(layout: &Layout, role: &str) -> algebra::Layout {
    layout
        .to_static()
        .unwrap_or_else(|| refuse!(Layout, "{role} must be static, and {layout} is not"))
}

/// The integer that a layout without basis strides gives.
pub(crate) fn integer_offset(offset: &Tree<Int>) -> Int {
    *offset.as_leaf().expect("a tensor in memory has integer strides")
}
