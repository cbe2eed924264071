//! Making layouts, and the algebra of layouts and tensors.

use ferrocute::algebra::{self, Basis, Step, Stride, Swizzle, Tree};
use ferrocute::{ComposedLayout, Int, IntTuple, Layout, LayoutLike, OrFail, extent, refuse};
use pyo3::prelude::*;

use super::composed::PyComposedLayout;
use super::convert::{Slice, Tiles, items, native};
use super::layout::{PySwizzle, as_layout};
use super::{FromPython, Object, OrRaise, PyLayout, ToPython};

fn of_layouts(modes: &Tree<Object<'_>>) -> Layout {
    match modes {
        Tree::Leaf(layout) => Layout::from_python(layout),
        Tree::Tuple(modes) => Layout::from_modes(modes.iter().map(of_layouts)).or_fail(),
    }
}

/// A tuple of integers in which a layout stands for its size.
struct Sizes(IntTuple);

impl<'py> FromPython<'py> for Sizes {
    fn from_python(object: &Object<'py>) -> Self {
        let sizes = Tiles::from_python(object).tile_sizes();
        Sizes(sizes.unwrap_or_else(|| refuse!(Type, "{object} has a None in place of a size")))
    }
}

/// Defines the functions that are a layout's method of the same name, which takes a tiler.
macro_rules! tilings {
    ($($(#[doc = $doc:literal])* $name:ident($target:ident);)+) => {
        functions! { register_tilings, py; $($(#[doc = $doc])*
            fn $name($target: LayoutLike, tiler: Tiles) { $target.transform(|it| it.$name(tiler)) }
        )+ }
    };
}

tilings! {
    /// Splits each mode into `(tile, rest)`.
    logical_divide(target);
    /// Splits into `((tiles...), (rests...))`.
    zipped_divide(target);
    /// Splits into `((tiles...), rests...)`.
    tiled_divide(target);
    /// Splits into `(tiles..., rests...)`.
    flat_divide(target);
    /// Repeats a block, as `(block, repeats)`.
    logical_product(block);
    /// Repeats a block, as `((blocks...), (repeats...))`.
    zipped_product(block);
    /// Repeats a block, as `((blocks...), repeats...)`.
    tiled_product(block);
    /// Repeats a block, as `(blocks..., repeats...)`.
    flat_product(block);
}

functions! { register, py;
    /// The layout `shape:stride`; column-major without a stride. Layouts in place of the extents
    /// become its modes.
    fn make_layout(shape: Tree<Object<'py>>; stride: Option<Stride<Int>> = None) {
        let has_layouts = shape.leaves().any(|leaf| leaf.is_instance_of::<PyLayout>());
        match stride {
            Some(stride) => ferrocute::layout(shape.map(Int::from_python), stride),
            None if has_layouts => of_layouts(&shape),
            None => ferrocute::column_major(shape.map(Int::from_python)),
        }
    }

    /// The compact layout in which the mode with the least `order` runs fastest.
    fn make_ordered_layout(shape: IntTuple, order: IntTuple) {
        Layout::ordered(shape, order).or_fail()
    }

    /// The layout that gives each coordinate itself.
    fn make_identity_layout(shape: IntTuple) { Layout::identity(shape).or_fail() }

    /// The compact layout with this shape and this order of strides.
    fn make_layout_like(input: LayoutLike) { input.layout().make_layout_like().or_fail() }

    /// The tile that threads with these values cover, and the map from (thread, value) into it.
    fn make_layout_tv(thr_layout: Layout, val_layout: Layout) {
        algebra::make_layout_tv(&thr_layout, &val_layout).or_fail()
    }

    /// The stride of one step along the mode at this index or path.
    fn E(mode: Vec<usize>) { Step { scale: Int::from(1), basis: Basis::new(&mode).or_fail() } }

    /// The swizzle that flips `b` bits, from bit `m` up, by those `s` places higher.
    fn make_swizzle(b: i64, m: i64, s: i64) { Swizzle::new(b, m, s).or_fail() }

    /// The swizzle of a layout, which for a plain one changes nothing.
    fn get_swizzle_portion(layout: Object<'py>) {
        match as_layout(&layout) {
            Some(LayoutLike::Composed(it)) => it.swizzle,
            Some(LayoutLike::General(it)) => refuse!(Layout, "{it} does not end in a swizzle"),
            _ => Swizzle::IDENTITY,
        }
    }

    /// A layout without its swizzle.
    fn get_nonswizzle_portion(layout: LayoutLike) { layout.offsets() }

    /// The distance from the lowest offset to one past the highest, of the mode at a path.
    fn cosize(a: LayoutLike; mode: Vec<usize> = vec![]) {
        a.offsets().get(&mode).and_then(|layout| layout.cosize()).or_fail()
    }

    /// The bytes that a layout spans with elements of a type.
    fn size_in_bytes(dtype: Object<'py>, layout: Option<LayoutLike>) {
        let bits = u32::from_python(&dtype.getattr("width").or_raise());
        layout.map_or(0.into(), |it| it.offsets().size_in_bytes(bits).or_fail())
    }

    /// Merges modes without changing the function, within each mode that `target_profile` has.
    fn coalesce(input: LayoutLike; target_profile: Option<Tree<Object<'py>>> = None) {
        input.transform(|it| target_profile.map_or_else(|| it.coalesce(), |by| it.coalesce_by(&by)))
    }

    /// The coalesced modes whose stride is not 0.
    fn filter(input: LayoutLike) { input.transform(Layout::filter) }

    /// The layout with extent 1 wherever its stride, or else `target_profile`, is 0.
    fn filter_zeros(input: LayoutLike; target_profile: Option<Stride<Int>> = None) {
        input.transform(|layout| {
            let strides = target_profile.unwrap_or_else(|| layout.stride());
            let shape = Layout::new(layout.shape(), strides)?.filter_zeros().shape();
            Layout::new(shape, layout.stride())
        })
    }

    /// The layout of `lhs(rhs(c))`. A tuple applies mode by mode.
    fn composition(lhs: Object<'py>, rhs: Object<'py>) {
        if let Some(swizzle) = native::<PySwizzle>(&lhs) {
            let layout = Layout::from_python(&rhs);
            LayoutLike::Composed(ComposedLayout::new(swizzle.0, 0.into(), layout).or_fail())
        } else if rhs.is_instance_of::<PyComposedLayout>() {
            refuse!(Unsupported, "a layout cannot follow the inner function of {rhs}")
        } else {
            LayoutLike::from_python(&lhs).transform(|it| it.composition(Tiles::from_python(&rhs)))
        }
    }

    /// The ordered layout of the offsets that complete those of `input` within `cotarget`.
    fn complement(input: Layout, cotarget: Sizes) { input.complement(cotarget.0).or_fail() }

    /// The largest layout `r` with `input(r(i)) == i`.
    fn right_inverse(input: Layout) { input.right_inverse().or_fail() }

    /// A layout `l` with `l(input(i)) == i`.
    fn left_inverse(input: Layout) { input.left_inverse().or_fail() }

    /// The indices that the modes of stride 0 reach, all of which have the offset 0.
    fn nullspace(layout: Layout) { layout.nullspace().or_fail() }

    /// Repeats a block along each mode, keeping each copy in one piece.
    fn blocked_product(block: LayoutLike, tiler: Layout) {
        block.transform(|it| it.blocked_product(&tiler))
    }

    /// Repeats a block along each mode, interleaving the copies.
    fn raked_product(block: LayoutLike, tiler: Layout) {
        block.transform(|it| it.raked_product(&tiler))
    }

    /// Repeats a block to fill a shape, first along the mode with the least `order`.
    fn tile_to_shape(atom: LayoutLike, trg_shape: IntTuple, order: IntTuple) {
        atom.transform(|it| it.tile_to_shape(trg_shape, order))
    }

    /// The layout of the same memory, counted in elements of another width.
    fn recast_layout(new_type_bits: u32, old_type_bits: u32, src_layout: Object<'py>) {
        let composed = native::<PyComposedLayout>(&src_layout).map(|it| it.target());
        let plain = || LayoutLike::Plain(Layout::from_python(&src_layout));
        composed.unwrap_or_else(plain).recast(new_type_bits, old_type_bits)
    }

    /// The layout of the coordinates that lie side by side in both.
    fn max_common_layout(a: LayoutLike, b: LayoutLike) { a.max_common_layout(&b) }

    /// How many elements lie side by side in both.
    fn max_common_vector(a: LayoutLike, b: LayoutLike) { a.max_common_vector(&b) }

    /// The tile at a coordinate among the tiles, where `None` keeps that mode of tiles. With
    /// `proj`, only the modes of `tiler` and `coord` where it is not `None` count.
    fn local_tile(input: LayoutLike, tiler: Tiles, coord: Slice; proj: Option<Slice> = None) {
        input.local_tile(tiler, coord, proj)
    }

    /// The elements of thread `index` when the threads of `tiler` are repeated over the target.
    fn local_partition(
        target: LayoutLike, tiler: Object<'py>, index: Int;
        proj: Slice = Tree::Leaf(algebra::Index::At(1.into()))
    ) {
        let threads = match items(&tiler) {
            Some(_) => ferrocute::column_major(IntTuple::from_python(&tiler)),
            None => Layout::from_python(&tiler),
        };
        target.part(|layout| layout.local_partition_projected(&threads, index, proj))
    }

    /// The layout of the modes where a coordinate has `None`, and the offset where they start.
    fn slice_and_offset(coord: Slice, src: Layout) {
        let (offset, layout) = src.slice_and_offset(coord).or_fail();
        (layout, offset)
    }

    /// A bit for each offset along one mode through a coordinate.
    fn make_layout_image_mask(lay: Layout, coord: IntTuple, mode: usize) {
        let (bits, shift) = lay.image_mask(coord, mode).or_fail();
        (Int::from(u32::from(bits)) << shift).to(ferrocute::DType::I16)
    }

    /// The offset of a coordinate in a layout, or its position in a shape.
    fn crd2idx(coord: Slice, layout: Object<'py>) {
        let compact = || LayoutLike::Plain(ferrocute::column_major(IntTuple::from_python(&layout)));
        as_layout(&layout).unwrap_or_else(compact).offset(coord)
    }

    /// The coordinate at a position in a shape, nested as the shape is.
    fn idx2crd(idx: IntTuple, shape: IntTuple) { shape.idx2crd(idx).or_fail() }

    /// The next coordinate in a shape, the first mode fastest. After the last comes the first.
    fn increment_coord(coord: IntTuple, shape: IntTuple) {
        let next = (shape.crd2idx(&coord).or_fail() + 1) % shape.product().or_fail();
        shape.product_like(&coord).and_then(|shape| shape.idx2crd(next)).or_fail()
    }

    /// The product of all integers.
    fn product(a: IntTuple) { a.product().or_fail() }

    /// The product of each top-level mode.
    fn product_each(a: IntTuple) { a.product_each().or_fail() }

    /// The product of each mode that a leaf of `target_profile` stands for.
    fn product_like(a: IntTuple, target_profile: Tree<Object<'py>>) {
        a.product_like(&target_profile).or_fail()
    }

    /// How many tiles cover a shape, mode by mode.
    fn ceil_div(input: IntTuple, tiler: Sizes) { extent::ceil_div(&input, tiler.0) }

    /// Rounds each mode up to a multiple of that of `b`.
    fn round_up(a: IntTuple, b: IntTuple) { extent::round_up(&a, b) }

    /// Divides a shape, using up the divisor from the left.
    fn shape_div(lhs: IntTuple, rhs: IntTuple) { lhs.shape_div(rhs).or_fail() }

    /// Whether each integer of a coordinate is below its bound.
    fn elem_less(lhs: IntTuple, rhs: IntTuple) { ferrocute::Shape::within(&lhs, rhs) }

    /// The mode, or the path to the nested mode, whose stride is 1; `None` if there is none. One
    /// of extent 1 counts only if no other does.
    fn leading_dim(shape: IntTuple, stride: Stride<Int>) {
        ferrocute::leading_mode(&ferrocute::layout(shape, stride)).into_python(py)
    }
}
