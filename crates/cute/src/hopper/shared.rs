//! Tiles in shared memory, as TMA and `wgmma` see them: they swizzle byte addresses themselves.

use ferrocute_ir::DType;
use ferrocute_layout::Swizzle;

use crate::{
    ComposedLayout, Memory, OrFail, Origin, Pointer, Tensor, ensure, layout, refuse, swizzled,
};

/// The layout of `stages` tiles that TMA fills and `wgmma` reads without bank conflicts. `major` is
/// the mode of the tile, 0 or 1, along which elements are side by side. Its tensor must start at a
/// multiple of 1024 bytes.
pub fn operand_layout(dtype: DType, tile: [i64; 2], major: usize, stages: i64) -> ComposedLayout {
    ensure!(major < 2, Value, "a tile has the modes 0 and 1, not {major}");
    ensure!(!dtype.is_packed(), Unsupported, "wgmma does not read {dtype}");
    let bytes = i64::from(dtype.bytes());
    let span = 1 << (tile[major].saturating_mul(bytes).trailing_zeros().min(7));
    ensure!(
        span >= 16 && tile[1 - major] % 8 == 0,
        Layout,
        "a tile {tile:?} of {dtype} needs a multiple of 16 bytes along mode {major} and of 8 \
         elements across"
    );
    let run = span / bytes;
    let (atom, order) = match major {
        0 => (layout((run, 8), (1, run)), [1, 0, 2]),
        _ => (layout((8, run), (run, 1)), [0, 1, 2]),
    };
    let ring = atom.tile_to_shape((tile[0], tile[1], stages), order).or_fail();
    swizzled([span / 16, 16 / bytes, 8].map(|size: i64| size.ilog2().into()), ring)
}

/// A tensor in shared memory, without its swizzle.
pub(crate) struct SharedTile {
    /// Where offset 0 would be without the swizzle.
    pub(crate) start: Pointer,
    /// The swizzle of byte addresses.
    pub(crate) swizzle: Option<Swizzle>,
}

impl SharedTile {
    /// `user` names the instruction in errors.
    pub(crate) fn of(tensor: Tensor, user: &str) -> Self {
        let pointer = tensor.pointer();
        ensure!(
            pointer.memory() == Memory::Shared,
            Type,
            "{user} needs shared memory here, not {tensor}"
        );
        let (start, swizzle) = match tensor.origin() {
            Origin::Swizzled { swizzle, start, .. } => {
                let swizzle = swizzle.recast(8, pointer.dtype().element_bits()).or_fail();
                ensure!(
                    pointer.swizzle().is_none()
                        && u64::from(pointer.alignment()) >= swizzle.period(),
                    Layout,
                    "{user} swizzles addresses, so {tensor} must start at a multiple of {} bytes",
                    swizzle.period()
                );
                (pointer + start, Some(swizzle))
            }
            Origin::Composed { .. } => {
                refuse!(Layout, "{user} cannot follow the inner function of {tensor}")
            }
            _ => (pointer.with_swizzle(None), pointer.swizzle()),
        };
        SharedTile { start, swizzle: hardware_swizzle(swizzle, user) }
    }
}

/// Checks a swizzle of byte addresses, and drops one that does nothing.
pub(super) fn hardware_swizzle(swizzle: Option<Swizzle>, user: &str) -> Option<Swizzle> {
    let swizzle = swizzle.filter(|swizzle| swizzle.bits() > 0)?;
    if (swizzle.base(), swizzle.shift()) != (4, 3) {
        refuse!(
            Layout,
            "{user} has the swizzles S<1,4,3>, S<2,4,3> and S<3,4,3> of byte addresses, not \
             {swizzle}"
        );
    }
    Some(swizzle)
}
