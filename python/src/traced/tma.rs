//! Atoms of the tensor memory accelerator, and their partitions.

use ferrocute::algebra::{Tile, Tree};
use ferrocute::control::when;
use ferrocute::gpu;
use ferrocute::tma::{InternalType, Tma, TmaDescriptor, TmaOptions, Window};
use ferrocute::{Arithmetic, ComposedLayout, DType, Int, IntTuple, Layout, OrFail, Tensor};
use ferrocute::{ensure, refuse};
use pyo3::prelude::*;

use super::convert::{Tiles, mismatch};
use super::copy::{Atom, Engine};
use super::layout::Target;
use super::{FromPython, Object, OrRaise};

/// What a TMA atom's instruction does.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Load,
    Multicast,
    Store(Option<Arithmetic>),
}

/// An operation, which names its kind in `_tma`.
impl<'py> FromPython<'py> for Kind {
    fn from_python(op: &Object<'py>) -> Self {
        let kind = op.getattr("_tma").unwrap_or_else(|_| mismatch("a bulk tensor copy", op));
        Kind::Store(Some(match &*String::from_python(&kind) {
            "load" => return Kind::Load,
            "multicast" => return Kind::Multicast,
            "store" => return Kind::Store(None),
            "ADD" => Arithmetic::Add,
            "MIN" => Arithmetic::Min,
            "MAX" => Arithmetic::Max,
            "AND" => Arithmetic::And,
            "OR" => Arithmetic::Or,
            "XOR" => Arithmetic::Xor,
            other => refuse!(Unsupported, "TMA's reduction {other} is not supported"),
        }))
    }
}

/// A tensor in global memory, described for copies of whole tiles.
#[derive(Clone, Copy)]
pub(super) struct TmaAtom {
    pub(super) tma: Tma,
    pub(super) kind: Kind,
    /// How many CTAs share each load.
    pub(super) ctas: i64,
}

impl<'py> FromPython<'py> for TmaAtom {
    fn from_python(object: &Object<'py>) -> Self {
        match Atom::from_python(object).engine {
            Engine::Tma(atom) => atom,
            _ => mismatch("a TMA atom", object),
        }
    }
}

impl TmaAtom {
    /// Points a copy of its description at another tensor.
    pub(super) fn point(&self, description: TmaDescriptor, tensor: Tensor) {
        description.replace_tensor(self.tma, tensor, matches!(self.kind, Kind::Store(_)));
    }
}

impl<'py> FromPython<'py> for InternalType {
    fn from_python(class: &Object<'py>) -> Self {
        match class.getattr("__name__").is_ok_and(|it| it.to_string() == "TFloat32") {
            true => InternalType::Tf32,
            false => InternalType::Plain(DType::from_python(class)),
        }
    }
}

/// The layout of one tile, whose swizzle acts on element offsets.
fn tile_layout(given: &Object<'_>, tiler: &Tiles, dtype: DType) -> ComposedLayout {
    let mut tile = match Target::of(given) {
        Some(Target::Plain(layout)) => ferrocute::swizzled([0, 4, 3], layout),
        Some(Target::Composed(layout)) => layout,
        _ => mismatch("a layout of shared memory", given),
    };
    // The hardware's swizzles are written as they act on byte addresses.
    if tile.swizzle.base() == 4 {
        tile.swizzle = tile.swizzle.recast(dtype.element_bits(), 8).or_fail();
    }
    let rank = match tiler {
        Tree::Leaf(Tile::Layout(values)) => values.rank(),
        _ => tiler.rank(),
    };
    if tile.layout.rank() == rank + 1 {
        tile.layout = tile.layout.select(&Vec::from_iter(0..rank)).or_fail();
    }
    tile
}

/// Checks the arguments that every kind of tensor map has, and gives the operation's kind.
fn check(
    op: &Object<'_>,
    is_im2col: bool,
    dtype: DType,
    ctas: i64,
    internal_type: Option<InternalType>,
) -> Kind {
    let kind = Kind::from_python(op);
    ensure!(op.hasattr("_is_im2col").or_raise() == is_im2col, Type,
        "{op} does not suit this kind of tensor map";
        "give an im2col operation to `make_im2col_tma_atom`, and any other to `make_tiled_tma_atom`");
    ensure!(
        ctas == 1 || kind == Kind::Multicast,
        Value,
        "only a multicast operation takes a `num_multicast` of {ctas}"
    );
    ensure!(
        !dtype.is_packed()
            || !matches!(internal_type, Some(InternalType::Plain(it)) if it.element_bits() == 8),
        Unsupported,
        "an 8-bit `internal_type` unpacks each {dtype} into a byte, which needs Blackwell"
    );
    kind
}

/// The windows of the corners, paddings, traversal strides, first offsets and dilations that CuTe
/// takes. Each has a number for each spatial mode, or is `None` for a filter of one position.
fn windows(count: usize, given: Vec<Option<Vec<Int>>>) -> Vec<Window> {
    let lists = given.iter().flatten();
    ensure!(
        given.len() == 7 && lists.clone().all(|it| it.len() == count),
        Value,
        "im2col needs {count} numbers in each list, one for each spatial mode, unlike {:?}",
        Vec::from_iter(lists)
    );
    let window = |axis: usize| {
        let defaults = [0, 0, 0, 0, 1, 0, 1];
        let [lower_corner, upper_corner, below, above, traversal_stride, first_offset, dilation] =
            std::array::from_fn(|at| given[at].as_ref().map_or(defaults[at].into(), |it| it[axis]));
        ferrocute::require(dilation.not_equal(0), "im2col needs a dilation other than 0", &[]);
        let reach = dilation.greater(0).select(above - upper_corner, lower_corner - below).to_int();
        let filter_extent = reach / dilation + 1;
        Window {
            lower_corner,
            upper_corner,
            traversal_stride,
            filter_extent,
            first_offset,
            dilation,
        }
    };
    (0..count).map(window).collect()
}

functions! { register, py;
    /// Describes a tensor for copies of the tiles that `cta_tiler` cuts, and gives the atom and the
    /// tensor's coordinates. `smem_layout_` lays out one tile, perhaps with a last mode of stages.
    fn make_tiled_tma_atom(
        op: Object<'py>, gmem_tensor: Tensor, smem_layout_: Object<'py>, cta_tiler: Tiles,
        num_multicast: i64, internal_type: Option<InternalType>
    ) {
        let dtype = gmem_tensor.dtype();
        let kind = check(&op, false, dtype, num_multicast, internal_type);
        let tile = tile_layout(&smem_layout_, &cta_tiler, dtype);
        let options = TmaOptions { internal_type, coalesces: true };
        let tma = Tma::with_options(gmem_tensor, &tile, cta_tiler, num_multicast, options);
        let atom = TmaAtom { tma, kind, ctas: num_multicast };
        (Atom::of_tma(op, dtype, atom), tma.coordinates())
    }

    /// Describes images for im2col copies, and gives the atom and the coordinates of their matrix.
    fn make_im2col_tma_atom(
        op: Object<'py>, gmem_tensor: Tensor, smem_layout_: Object<'py>, cta_tiler: Tiles,
        geometry: Vec<Option<Vec<Int>>>, num_multicast: i64, internal_type: Option<InternalType>
    ) {
        let dtype = gmem_tensor.dtype();
        let kind = check(&op, true, dtype, num_multicast, internal_type);
        let tile = tile_layout(&smem_layout_, &cta_tiler, dtype);
        let windows = windows(gmem_tensor.layout().leaves().count().saturating_sub(2), geometry);
        let tma = Tma::im2col(gmem_tensor, &windows, &tile, cta_tiler, num_multicast, internal_type);
        let atom = TmaAtom { tma, kind, ctas: num_multicast };
        (Atom::of_tma(op, dtype, atom), tma.coordinates())
    }

    /// The parts of a tensor in shared memory and of one or several tensors of coordinates that the
    /// CTA at `cta_coord` copies, among those that share a tile. Mode 0 of each is one tile.
    fn tma_partition(
        atom: TmaAtom, cta_coord: IntTuple, cta_layout: Layout,
        smem_tensor: Tensor, gmem_tensor: Vec<Tensor>
    ) {
        ensure!(
            cta_layout.size().as_static() == Some(atom.ctas),
            Value,
            "this atom shares each tile among {} blocks, not among {cta_layout}",
            atom.ctas
        );
        let share = cta_layout.at(cta_coord).or_fail();
        let parts = gmem_tensor.into_iter().map(|it| atom.tma.partition(share, smem_tensor, it));
        let (shared, tiles): (Vec<_>, Vec<_>) = parts.unzip();
        Vec::from_iter(shared.into_iter().take(1).chain(tiles))
    }

    /// One thread of the warp starts to bring a slice of a partition into the L2 cache.
    fn prefetch(atom: TmaAtom, src: Tensor) {
        when(gpu::elect_one(), || atom.tma.prefetch_partition(src))
    }

    /// Starts to fetch an atom's description, ahead of its first copy.
    fn prefetch_descriptor(tma_atom: TmaAtom) { tma_atom.tma.prefetch() }

    /// The generic address of an atom's tensor map.
    fn tensor_map_address(tma_atom: TmaAtom) { tma_atom.tma.tensor_map_address() }
}
