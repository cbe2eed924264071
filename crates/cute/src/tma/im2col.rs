//! Tensor maps in im2col mode, which unfold a batch of images into the matrix of a convolution.
//!
//! The hardware's coordinate is `(c, (w,h,d), n, (s,r,t))`: a channel, the filter's base pixel, an
//! image, and an offset within the filter. One instruction moves some channels of consecutive base
//! pixels, which wrap around inside the bounding box and go on into the next image.

use ferrocute_ir::{DType, TensorMapOptions, TensorMapParams};
use ferrocute_layout::{self as algebra, Basis, IntoTiler, Mode, Step, Tree};

use super::dimensions::share;
use super::order::Order;
use super::rules::{self, Rule, View};
use super::{Data, InternalType, MAX_BOX, Tma, encode, expect_global, first_tile};
use crate::shape::expect_static;
use crate::trace::Handle;
use crate::{
    ComposedLayout, Composition, Inner, Int, IntTuple, Layout, OrFail, Scalar, Tensor,
    TensorIterator, ensure, refuse,
};

const MAX_PIXELS: i64 = 1024;
const MAX_TRAVERSAL_STRIDE: i64 = 8;
/// The bits of a corner and of a filter offset, for one, two and three spatial dimensions.
const BITS: [u32; 3] = [16, 8, 5];

/// How a filter moves along one spatial dimension of an image.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    /// The first position of the filter's base, counted from the image's first pixel.
    pub lower_corner: Int,
    /// The last position that it may have, counted from the image's last pixel.
    pub upper_corner: Int,
    /// How far the base moves from one output to the next: 1 to 8.
    pub traversal_stride: Int,
    /// How many positions the filter has.
    pub filter_extent: Int,
    /// The offset of the filter's first position from its base.
    pub first_offset: Int,
    /// The step between the filter's positions, which is negative for a flipped filter.
    pub dilation: Int,
}

impl Window {
    /// The window of a forward convolution, with so many zeros below and above the image.
    pub fn forward(filter_extent: Int, padding: [Int; 2], stride: Int, dilation: Int) -> Self {
        Window {
            lower_corner: -padding[0],
            upper_corner: padding[1] - (filter_extent - 1) * dilation,
            traversal_stride: stride,
            filter_extent,
            first_offset: 0.into(),
            dilation,
        }
    }

    /// The window that CuTe gives by its corners and paddings. The filter's positions start at
    /// `first_offset`, and step by `dilation` until they meet the padding's end.
    pub fn between(
        [lower_corner, upper_corner]: [Int; 2],
        [below, above]: [Int; 2],
        [traversal_stride, first_offset, dilation]: [Int; 3],
    ) -> Self {
        crate::require(dilation.not_equal(0), "im2col needs a dilation other than 0", &[]);
        let span = dilation.greater(0).select(above - upper_corner, lower_corner - below).to_int();
        let filter_extent = span / dilation + 1;
        Window {
            lower_corner,
            upper_corner,
            traversal_stride,
            filter_extent,
            first_offset,
            dilation,
        }
    }

    /// The positions of the base in an image of this extent, before the traversal stride.
    fn span(self, extent: Int) -> Int {
        extent + self.upper_corner - self.lower_corner
    }

    fn require_rules(self, extent: Int, bits: u32) {
        let within = |what: &str, value: Int, least: i64, most: i64| {
            let message = format!("im2col needs {what} from {least} to {most}, not {{}}");
            let holds = value.greater_or_equal(least) & value.less_or_equal(most);
            Rule { holds, message, value }.require();
        };
        let (half, last) = (1 << (bits - 1), (self.filter_extent - 1) * self.dilation);
        within("a traversal stride", self.traversal_stride, 1, MAX_TRAVERSAL_STRIDE);
        for corner in [self.lower_corner, self.upper_corner] {
            within("each corner of its bounding box", corner, -half, half - 1);
        }
        within("a filter's extent", self.filter_extent, 1, 2 * half);
        for offset in [self.first_offset, self.first_offset + last] {
            within("each offset in the filter", offset, 0, 2 * half - 1);
        }
        within("a bounding box with an extent", self.span(extent), 1, i32::MAX.into());
    }
}

/// Encodes a tensor map as `cuTensorMapEncodeIm2col` does, and gives its generic address. The
/// tensor's modes are `(c,w,h,d,n)`, and each corner has an entry for each spatial mode. A box has
/// `channels` of each of `pixels`.
pub fn encode_im2col(
    tensor: Tensor,
    [lower, upper]: [&[Int]; 2],
    [channels, pixels]: [u32; 2],
    swizzle_bytes: u32,
    options: TensorMapOptions,
) -> Scalar {
    encode::expect_host_code();
    let (modes, dtype) = (Vec::from_iter(tensor.layout().leaves()), tensor.dtype());
    let spatial = modes.len().saturating_sub(2);
    ensure!(
        (1..=3).contains(&spatial) && [lower.len(), upper.len()] == [spatial; 2],
        Value,
        "im2col needs 1 to 3 spatial modes and corners with an entry for each, not {tensor} with \
         {lower:?} and {upper:?}"
    );
    let steps = match &options.element_strides[..] {
        [] => vec![1; spatial],
        [1, steps @ .., 1] if steps.len() == spatial => steps.to_vec(),
        other => refuse!(Value, "im2col steps along its spatial modes only, unlike {other:?}"),
    };
    let row = channels.saturating_mul(dtype.bytes());
    ensure!(
        !dtype.is_packed()
            && (1..=MAX_BOX).contains(&channels.into())
            && (1..=MAX_PIXELS).contains(&pixels.into())
            && row.is_multiple_of(16)
            && (swizzle_bytes == 0 || row <= swizzle_bytes),
        Value,
        "an im2col box has up to {MAX_PIXELS} pixels of up to {MAX_BOX} channels, which fill a \
         multiple of 16 bytes within any swizzle's span, not {pixels} of {channels} of {dtype}"
    );
    rules::of_contiguous(modes[0]).require();
    let windows = Vec::from_iter((0..spatial).map(|axis| {
        let (padding, step) = ([-lower[axis], upper[axis]], i64::from(steps[axis]).into());
        let window = Window::forward(1.into(), padding, step, 1.into());
        window.require_rules(modes[axis + 1].extent, BITS[spatial - 1]);
        window
    }));
    let map = TensorMapParams { dtype, tile: vec![channels, pixels], swizzle_bytes, options };
    encode_windows(tensor, &modes, &windows, map)
}

/// Encodes an im2col map of a tensor's `modes`, in the order `(c,w,h,d,n)`. `map` has the box's
/// channels and pixels as its tile.
fn encode_windows(
    tensor: Tensor,
    modes: &[Mode<Int>],
    windows: &[Window],
    mut map: TensorMapParams,
) -> Scalar {
    let address = tensor.pointer().address();
    let view = View {
        address,
        extents: modes.iter().map(|it| it.extent).collect(),
        stride_bits: modes[1..].iter().map(|it| it.stride.scale * tensor.dtype().bits()).collect(),
    };
    map.tile.resize(modes.len(), 1);
    (map.options.is_im2col, map.options.element_strides) = (true, Vec::new());
    let fields: [fn(&Window) -> Int; 3] =
        [|it| it.lower_corner, |it| it.upper_corner, |it| it.traversal_stride];
    let bounds = fields.iter().flat_map(|field| windows.iter().map(field));
    let bounds = Vec::from_iter(bounds.map(|it| it.to(DType::I64)));
    encode::encode(&view, &bounds, &encode::subject(address), map)
}

fn step(extent: Int, scale: Int, path: &[usize]) -> Layout {
    crate::layout(extent, Tree::Leaf(Step { scale, basis: Basis::new(path).or_fail() }))
}

/// The matrix of pixels by (channels, filter positions), with the channels in this top-level mode.
/// It gives the hardware's coordinates.
fn unfolded(
    pixels: &[Mode<Int>],
    channels: Int,
    windows: &[Window],
    channel_mode: usize,
) -> Tensor {
    let outputs = (0..).zip(windows).map(|(axis, window)| {
        let count = (window.span(pixels[axis].extent) - 1) / window.traversal_stride + 1;
        step(count, window.traversal_stride, &[1, axis])
    });
    let images = step(pixels[windows.len()].extent, 1.into(), &[2]);
    let taps = (0..).zip(windows).map(|(axis, it)| step(it.filter_extent, it.dilation, &[3, axis]));
    let rows = Layout::from_modes(outputs.chain([images])).or_fail();
    let columns = Layout::from_modes([step(channels, 1.into(), &[0])].into_iter().chain(taps));
    let mut modes = [rows, columns.or_fail()];
    // A tile's pixels run across rows and images, so they are counted by one integer.
    let mut shape = [Tree::Leaf(modes[0].size()), modes[1].shape()];
    if channel_mode == 0 {
        modes.reverse();
        shape.reverse();
    }
    let inner = Inner::Layout(Layout::from_modes(modes).or_fail());
    let outer = Layout::identity(IntTuple::tuple(shape)).or_fail();
    let each = |field: fn(&Window) -> Int| Tree::tuple(windows.iter().map(field).map(Tree::Leaf));
    let zero = || Tree::Leaf(Int::from(0));
    let start =
        Tree::tuple([zero(), each(|it| it.lower_corner), zero(), each(|it| it.first_offset)]);
    Tensor::composed(TensorIterator::Coordinate(start), Composition::new(inner, 0, outer))
}

/// The channels and the pixels of the largest box that starts a run of shared memory, and its
/// layout.
fn choose_box(
    run: &algebra::Layout,
    channel_mode: usize,
    most: i64,
) -> ([i64; 2], algebra::Layout) {
    let bases = [&[channel_mode, 0][..], &[1 - channel_mode]].map(|it| Basis::new(it).or_fail());
    let (mut extents, limits) = ([1, 1], [most, MAX_PIXELS]);
    for (at, mode) in run.leaves().take(2).enumerate() {
        if mode.stride != (Step { scale: 1, basis: bases[at] }) {
            break;
        }
        extents[at] = (1..=limits[at]).rfind(|it| mode.extent % it == 0).unwrap_or(1);
        if extents[at] < mode.extent {
            break;
        }
    }
    let steps = bases.map(|basis| Tree::Leaf(Step { scale: 1, basis }));
    let layout = algebra::Layout::new(extents, Tree::tuple(steps)).and_then(|it| it.coalesce());
    (extents, layout.or_fail())
}

impl Tma {
    /// Encodes the im2col tensor map of a batch of images. `tensor` has the modes `((w,h,d,n), c)` or
    /// `(c, (w,h,d,n))`, with a window for each of its one to three spatial modes.
    ///
    /// [`Tma::coordinates`] are then a matrix with the base pixels of all images in place of
    /// `(w,h,d,n)`, and `(c,s,r,t)` in place of `c`. The other arguments are those of [`Tma::new`];
    /// an internal type has the tensor's width.
    pub fn im2col(
        tensor: Tensor,
        windows: &[Window],
        shared: &ComposedLayout,
        tiler: impl IntoTiler<Int>,
        ctas: i64,
        internal_type: Option<InternalType>,
    ) -> Self {
        encode::expect_host_code();
        expect_global(tensor);
        let modes = Vec::from_iter(tensor.layout().modes().map(|it| Vec::from_iter(it.leaves())));
        let channel_mode = usize::from(modes[0].len() > 1);
        ensure!(
            (1..=3).contains(&windows.len())
                && modes.len() == 2
                && modes[channel_mode].len() == 1
                && modes[1 - channel_mode].len() == windows.len() + 1,
            Layout,
            "im2col needs the modes ((w,h,d,n),c), with a window for each of 1 to 3 spatial ones, \
             not {tensor} with {} windows",
            windows.len()
        );
        let (channels, pixels) = (modes[channel_mode][0], &modes[1 - channel_mode]);
        let dtype = tensor.dtype();
        let (internal, rounds_to_tf32) = InternalType::resolve(internal_type, dtype);
        ensure!(
            internal.element_bits() == dtype.element_bits(),
            Unsupported,
            "im2col moves whole bytes at their own width, not {dtype} as {internal}"
        );
        rules::of_contiguous(channels).require();
        for (window, mode) in windows.iter().zip(pixels) {
            window.require_rules(mode.extent, BITS[windows.len() - 1]);
        }
        let coordinates = unfolded(pixels, channels.extent, windows, channel_mode);

        // Only the first tile matters here, and a run-time extent is taken to hold it.
        let ample = coordinates.shape().map(|it| Int::from(it.as_static().unwrap_or(1 << 12)));
        let cut = first_tile(&Layout::identity(ample).or_fail(), tiler.into_tiler());
        let tile = expect_static(&shared.layout, "the tile of a TMA copy");
        let order = Order::of(&tile);
        ensure!(
            cut.size() == tile.size() && order.all.size() == tile.size(),
            Layout,
            "{shared} is no layout of a tile of the shape {}",
            cut.shape()
        );
        let run = cut.composition(&order.run).and_then(|it| it.coalesce()).or_fail();
        let (swizzle, swizzle_bytes) = super::swizzle_of(shared, dtype);
        let bytes = i64::from(dtype.bytes());
        let most = if swizzle_bytes == 0 { MAX_BOX } else { i64::from(swizzle_bytes) / bytes };
        let (mut extents, box_layout) = choose_box(&run, channel_mode, most);
        share(&mut extents, ctas);
        ensure!(
            extents[0] * bytes % rules::ALIGNMENT == 0
                && (swizzle_bytes == 0 || extents[0] == most),
            Layout,
            "im2col needs channels side by side in {shared}, for a multiple of 16 bytes and of any \
             swizzle's span, and finds {} bytes",
            extents[0] * bytes
        );

        let subject = encode::subject(tensor.pointer().address());
        let options = TensorMapOptions { rounds_to_tf32, ..Default::default() };
        let tile = extents.map(|it| it as u32).to_vec();
        let map = TensorMapParams { dtype: internal, tile, swizzle_bytes, options };
        Tma(Handle::new(Data {
            map: encode_windows(tensor, &[&[channels], &pixels[..]].concat(), windows, map),
            original: None,
            dtype,
            internal,
            swizzle,
            coordinates,
            size: order.all.size(),
            box_layout,
            dimensions: None,
            windows: windows.to_vec(),
            ctas,
            cache_policy: None,
            row_bytes: channels.extent * bytes,
            subject,
        }))
    }
}
