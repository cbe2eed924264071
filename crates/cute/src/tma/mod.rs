//! The tensor memory accelerator: one thread moves a whole tile between global and shared memory.

mod copies;
mod descriptor;
mod dimensions;
mod encode;
mod im2col;
mod order;
mod rules;

use std::fmt;
use std::hash::{Hash, Hasher};

use ferrocute_ir::DType;
pub use ferrocute_ir::{TensorMapOptions, TensorMapParams};
use ferrocute_layout::{self as algebra, Basis, IntoTiler, Step, Swizzle, Tile, Tiler, Tree};

pub use self::copies::{tma_store_commit, tma_store_wait, tma_store_wait_read};
pub use self::descriptor::TmaDescriptor;
use self::dimensions::{Dimensions, Widths, mode_of};
pub use self::encode::{encode_tensor_map, encode_tiled};
pub use self::im2col::{Window, encode_im2col};
use self::order::Order;
use self::rules::Rule;
use crate::atom::sm90::hardware_swizzle;
use crate::gpu::CachePolicy;
use crate::shape::expect_static;
use crate::trace::{Handle, with};
use crate::{
    ComposedLayout, Int, Layout, Memory, OrFail, Scalar, Tensor, TensorIterator, ensure, refuse,
};

const MAX_RANK: usize = 5;
const MAX_BOX: i64 = 256;
const SHARED_ALIGNMENT: u32 = 128;

/// The tensor map of a tensor in global memory, for tiles of one layout in shared memory.
/// Loads give zeros past its edges, and stores stop there; a tensor that is stored to has rows of a multiple of 16
/// bytes.
#[derive(Clone, Copy)]
pub struct Tma(Handle<Data>);

#[derive(Clone)]
struct Data {
    map: Scalar,
    /// The host's tensor map, where `map` is a kernel's copy of it.
    original: Option<Scalar>,
    /// How the dimensions of a tiled tensor map come from the tensor's modes.
    dimensions: Option<Dimensions>,
    /// The windows of an im2col tensor map. A tiled one has none.
    windows: Vec<Window>,
    dtype: DType,
    /// The type of the tensor map's elements.
    internal: DType,
    swizzle: Option<Swizzle>,
    coordinates: Tensor,
    /// The elements of a tile.
    size: i64,
    /// The coordinates of the elements that one instruction of each CTA moves, all together, in the
    /// order of shared memory.
    box_layout: algebra::Layout,
    ctas: i64,
    cache_policy: Option<CachePolicy>,
    /// The bytes of the tensor along its contiguous mode, and what messages call the tensor.
    row_bytes: Int,
    subject: String,
}

/// The type in which a tensor map sees its tensor's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InternalType {
    /// Elements of a type, which may be wider or narrower than the tensor's.
    Plain(DType),
    /// `f32`, which each load rounds to TensorFloat-32.
    Tf32,
}

impl InternalType {
    /// The tensor map's type for a tensor's, and whether loads round it to TensorFloat-32.
    fn resolve(internal: Option<InternalType>, dtype: DType) -> (DType, bool) {
        match internal.unwrap_or(InternalType::Plain(dtype)) {
            InternalType::Plain(internal) if internal.is_packed() => (DType::U8, false),
            InternalType::Plain(internal) => (internal, false),
            InternalType::Tf32 => (DType::F32, true),
        }
    }
}

/// The less common choices of [`Tma::with_options`].
#[derive(Clone, Copy, Debug, Default)]
pub struct TmaOptions {
    /// The tensor map's type, if not the tensor's. Wider elements allow longer rows in a box, and a
    /// reduction works on this type.
    pub internal_type: Option<InternalType>,
    /// Whether to merge the contiguous modes of a box wherever it covers the inner one, as CuTe
    /// does. Longer rows move faster, but the hardware no longer sees where the inner mode ends.
    /// Otherwise modes are merged only if TMA could not describe them apart.
    pub coalesces: bool,
}

/// The layout of a tensor's coordinates, with a basis element for each of its leaves.
fn by_leaves(tensor: Tensor) -> Layout {
    let mut leaves = 0..;
    let strides = tensor.shape().map(|_| {
        let basis = Basis::new(leaves.next().as_slice()).or_fail();
        Step { scale: Int::from(1), basis }
    });
    crate::layout(tensor.shape(), strides)
}

/// A tile's swizzle as it acts on byte addresses, and the bytes that it spans, or 0.
fn swizzle_of(shared: &ComposedLayout, dtype: DType) -> (Option<Swizzle>, u32) {
    let swizzle = shared.swizzle.recast(8, dtype.element_bits()).or_fail();
    let swizzle = hardware_swizzle(Some(swizzle), "TMA");
    (swizzle, swizzle.map_or(0, |it| 16 << it.bits()))
}

/// The coordinates of the elements of the first tile that a tiler cuts from a layout of them.
fn first_tile(whole: &Layout, tiler: Tiler<Int>) -> algebra::Layout {
    let tile = match &tiler {
        Tree::Leaf(Tile::Layout(values)) if values.has_basis() => whole.composition(values),
        _ => whole.zipped_divide(tiler).and_then(|tiles| tiles.mode(0)),
    };
    expect_static(&tile.or_fail(), "the tile of a TMA copy")
}

/// Checks that TMA can access a tensor.
fn expect_global(tensor: Tensor) {
    let pointer = tensor.pointer();
    let is_plain =
        matches!(tensor.iterator(), TensorIterator::Pointer(_)) && pointer.swizzle().is_none();
    let is_global = pointer.memory() == Memory::Global
        || pointer.memory() == Memory::Host && with(|trace| trace.places_by_use);
    ensure!(is_global && is_plain, Type, "TMA cannot describe {tensor}";
        "give it a tensor in global memory, without a swizzle");
}

impl Tma {
    /// Encodes the tensor map in host code, at each call. `shared` lays out one tile, and its
    /// swizzle acts on element offsets. `tiler` cuts that tile from the tensor; it can also be a
    /// layout of the tile's coordinates. With several `ctas`, each of them loads its share of a
    /// tile for all.
    ///
    /// The tensor has the stride 1 where the tile has. Each call checks that its address and other
    /// strides are multiples of 16 bytes. A tensor of 4-bit elements is moved as bytes.
    pub fn new(
        tensor: Tensor,
        shared: &ComposedLayout,
        tiler: impl IntoTiler<Int>,
        ctas: i64,
    ) -> Self {
        Tma::with_options(tensor, shared, tiler, ctas, TmaOptions::default())
    }

    /// Encodes a tensor map from the arguments of [`Tma::new`], with a choice of its type and
    /// dimensions.
    pub fn with_options(
        tensor: Tensor,
        shared: &ComposedLayout,
        tiler: impl IntoTiler<Int>,
        ctas: i64,
        TmaOptions { internal_type, coalesces }: TmaOptions,
    ) -> Self {
        encode::expect_host_code();
        expect_global(tensor);
        let dtype = tensor.dtype();
        let (internal, rounds_to_tf32) = InternalType::resolve(internal_type, dtype);
        let (swizzle, swizzle_bytes) = swizzle_of(shared, dtype);
        let tile = expect_static(&shared.layout, "the tile of a TMA copy");
        let cut = first_tile(&by_leaves(tensor), tiler.into_tiler());
        ensure!(
            cut.size() == tile.size(),
            Layout,
            "{shared} is no layout of a tile of the shape {}",
            cut.shape()
        );
        let (order, modes) = (Order::of(&tile), Vec::from_iter(tensor.layout().leaves()));
        let [all, run, repeats] = [&order.all, &order.run, &order.repeats]
            .map(|order| cut.composition(order).and_then(|it| it.coalesce()).or_fail());
        ensure!(
            repeats.leaves().filter_map(mode_of).all(|mode| modes[mode].stride.is_zero()),
            Layout,
            "{shared} has the stride 0 in a mode where {tensor} has not"
        );

        let [element, internal_bits, swizzle_bits] =
            [dtype.element_bits(), internal.element_bits(), 8 * swizzle_bytes].map(i64::from);
        let widths = Widths { element, internal: internal_bits, swizzle: swizzle_bits };
        let dimensions = Dimensions::new(tensor, &run, &all, widths, coalesces);
        // A run-time stride may still be 1, unless another mode is known to be the contiguous one.
        let is_one = |it: Int| it.as_static() == Some(1);
        let first = modes[dimensions.contiguous_mode()];
        let may_be_one = first.stride.scale.as_static().is_none()
            && modes.iter().all(|it| !is_one(it.stride.scale) || is_one(it.extent));
        ensure!(
            is_one(first.stride.scale) || is_one(first.extent) || may_be_one,
            Layout,
            "TMA needs a static stride of 1 in {tensor} along the mode that is contiguous \
             in {shared}"
        );

        let subject = encode::subject(tensor.pointer().address());
        let options = TensorMapOptions { rounds_to_tf32, ..Default::default() };
        let tile = dimensions.shared_box(ctas, shared);
        let (view, steps, rules) = dimensions.view(tensor, &subject);
        rules.into_iter().for_each(Rule::require);
        let map = TensorMapParams { dtype: internal, tile, swizzle_bytes, options };
        let iterator =
            TensorIterator::Coordinate(Tree::tuple(vec![Tree::Leaf(0.into()); dimensions.rank()]));
        let mut steps = steps.into_iter();
        let strides = tensor.shape().map(|_| steps.next().expect("there is one for each leaf"));
        Tma(Handle::new(Data {
            map: encode::encode(&view, &[], &subject, map),
            original: None,
            dtype,
            internal,
            swizzle,
            coordinates: Tensor::from_iterator(iterator, crate::layout(tensor.shape(), strides)),
            size: order.all.size(),
            box_layout: dimensions.box_layout(),
            dimensions: Some(dimensions),
            windows: Vec::new(),
            ctas,
            cache_policy: None,
            row_bytes: view.extents[0] * internal.bytes(),
            subject,
        }))
    }

    /// What stands for the tensor in a kernel: its shape, over TMA's coordinates. Cut it into
    /// tiles.
    pub fn coordinates(self) -> Tensor {
        self.0.get().coordinates
    }

    /// The bytes of a whole tile, which an mbarrier must expect.
    pub fn tile_bytes(self) -> i64 {
        let data = self.0.get();
        data.size * i64::from(data.dtype.element_bits()) / 8
    }

    /// The elements that one instruction of each sharing CTA moves, all together.
    pub fn box_size(self) -> i64 {
        self.0.get().box_layout.size()
    }

    /// How many CTAs share each load.
    pub fn ctas(self) -> i64 {
        self.0.get().ctas
    }

    /// CuTe's `tma_partition`. Mode 0 of both tensors is one tile, in shared memory and in
    /// [`Tma::coordinates`]. It becomes `(box, boxes)` in the order of shared memory, and both move
    /// to the start of the share with this number.
    pub fn partition(self, share: Int, shared: Tensor, tiles: Tensor) -> (Tensor, Tensor) {
        let (ctas, elements) = (self.ctas(), self.box_size());
        let tile = expect_static(&shared.layout().mode(0).or_fail(), "the tile of a TMA copy");
        let Order { all: order, run, .. } = Order::of(&tile);
        ensure!(
            run.size() % elements == 0,
            Layout,
            "{shared} does not have the type and layout that this TMA copy was made for"
        );
        ensure!(
            tiles.extent(0).as_static() == Some(tile.size()),
            Layout,
            "the tile {tiles} does not fit {shared}"
        );
        let boxes = crate::column_major((elements, order.size() / elements));
        let order: Layout = algebra::MapIntegers::lift(&order);
        let first = if ctas == 1 { 0.into() } else { share * (elements / ctas) };
        let cut = |layout: &Layout| {
            let tile = layout.mode(0)?.composition(&order)?.coalesce()?.composition(&boxes)?;
            let offset = tile.mode(0)?.crd2idx(first)?;
            Ok((offset, Layout::from_modes([tile].into_iter().chain(layout.modes().skip(1)))?))
        };
        (shared.part(cut), tiles.part(cut))
    }

    /// Makes its copies use a descriptor in global memory, which a kernel has made from this
    /// tensor map. [`Tma::coordinates`] keep counting past the first tensor's edges.
    pub fn with_descriptor(self, descriptor: TmaDescriptor) -> Self {
        let (data, map) = (self.0.get(), descriptor.global_address());
        let original = data.original.or(Some(data.map));
        Tma(Handle::new(Data { map, original, row_bytes: 0.into(), ..Data::clone(&data) }))
    }

    /// Gives its copies a policy for the L2 cache.
    pub fn with_cache_policy(self, policy: CachePolicy) -> Self {
        Tma(Handle::new(Data { cache_policy: Some(policy), ..Data::clone(&self.0.get()) }))
    }

    /// The generic address of the tensor map that its copies use, for instructions that the caller
    /// writes.
    pub fn tensor_map_address(self) -> Scalar {
        self.0.get().map
    }

    /// The generic address of the host's tensor map.
    fn map(self) -> Scalar {
        let data = self.0.get();
        data.original.unwrap_or(data.map)
    }

    /// The address, extents and strides that describe another tensor, and the rules for it.
    fn operands_for(self, tensor: Tensor, is_stored: bool) -> (Vec<Scalar>, Vec<Rule>) {
        let (data, subject) = (self.0.get(), "the new tensor");
        let Some(dimensions) = &data.dimensions else {
            refuse!(Unsupported, "a kernel can change only a tiled tensor map, not one for im2col")
        };
        ensure!(
            tensor.dtype() == data.dtype && tensor.shape().congruent(&data.coordinates.shape()),
            Type,
            "this descriptor is for {} in the modes {}, unlike {tensor}",
            data.dtype,
            data.coordinates.shape()
        );
        let (view, steps, of_view) = dimensions.view(tensor, subject);
        let (operands, mut rules) = view.operands(subject);
        rules.extend(of_view);
        // The kernel goes on counting in the first tensor's coordinates.
        for (step, first) in steps.iter().zip(data.coordinates.layout().leaves()) {
            let message = "TMA needs the first tensor's steps in the modes that share a dimension, \
                           and the new tensor has a step of {}";
            let (holds, value) = (step.scale.equal(first.stride.scale), step.scale);
            rules.push(Rule { holds, message: message.into(), value });
        }
        let row_bytes = view.extents[0] * data.internal.bytes();
        rules.extend(is_stored.then(|| rules::of_stored(row_bytes, subject)));
        (operands, rules)
    }
}

/// Two are equal if one is a copy of the other.
impl PartialEq for Tma {
    fn eq(&self, other: &Self) -> bool {
        self.0.id() == other.0.id()
    }
}

impl Eq for Tma {}

impl Hash for Tma {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.id().hash(state);
    }
}

impl fmt::Debug for Tma {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(data) = self.0.try_get() else { return f.write_str("Tma(expired)") };
        write!(
            f,
            "Tma({}, {} elements at a time, {})",
            data.dtype,
            self.box_size(),
            data.coordinates
        )
    }
}
