//! The layouts of shared memory that TMA and `wgmma` understand. Both swizzle byte addresses.

use ferrocute_ir::DType;
use ferrocute_layout::{IntoIntTuple, Swizzle};

use crate::{
    ComposedLayout, IntTuple, Memory, OrFail, Pointer, Tensor, TensorIterator, ensure, layout,
    refuse, swizzled,
};

/// Eight rows that each span one swizzle: CuTe's `Layout_K_SW128_Atom` and its relatives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SmemLayoutAtom {
    /// Whether mode 1, which is an operand's K, is the contiguous one. If not, mode 0 is.
    pub is_k_major: bool,
    /// The bits that the swizzle flips, from 0 to 3. A row spans 16, 32, 64 or 128 bytes.
    pub swizzle_bits: u32,
}

impl SmemLayoutAtom {
    /// The atom with the widest swizzle whose span divides `extent` contiguous elements.
    pub fn widest(dtype: DType, is_k_major: bool, extent: i64) -> Self {
        let zeros = extent.saturating_mul(dtype.bytes().into()).trailing_zeros();
        SmemLayoutAtom { is_k_major, swizzle_bits: zeros.clamp(4, 7) - 4 }
    }

    /// The atom's layout in elements. Its swizzle acts on byte addresses, so it is for a pointer.
    pub fn layout(self, dtype: DType) -> ComposedLayout {
        let bits = i64::from(self.swizzle_bits);
        ensure!(bits <= 3, Value, "the hardware's swizzles flip 0 to 3 bits, not {bits}");
        let row = (16 << bits) / i64::from(dtype.bytes());
        let rows =
            if self.is_k_major { layout((8, row), (row, 1)) } else { layout((row, 8), (1, row)) };
        swizzled([bits, 4, 3], rows)
    }

    /// Repeats [`SmemLayoutAtom::layout`] over a shape with its modes in `order`. The default order
    /// is for `(rows, columns, stages)`, and goes across the contiguous mode first.
    pub fn tile(self, dtype: DType, shape: IntTuple, order: Option<IntTuple>) -> ComposedLayout {
        let atom = self.layout(dtype);
        let layout = match order {
            Some(order) => atom.layout.tile_to_shape(shape, order),
            None if self.is_k_major => atom.layout.tile_to_shape(shape, [0, 1, 2]),
            None => atom.layout.tile_to_shape(shape, [1, 0, 2]),
        };
        ComposedLayout { layout: layout.or_fail(), ..atom }
    }
}

/// The layout of `stages` tiles that TMA fills and `wgmma` reads without bank conflicts. `major` is
/// the tile's contiguous mode, 0 or 1. The swizzle acts on element offsets, and the tensor must
/// start at a multiple of 1024 bytes.
pub fn smem_layout(dtype: DType, tile: [i64; 2], major: usize, stages: i64) -> ComposedLayout {
    ensure!(major < 2, Value, "a tile has the modes 0 and 1, not {major}");
    ensure!(!dtype.is_packed(), Unsupported, "wgmma does not read {dtype}");
    ensure!(
        tile[major] % i64::from(16 / dtype.bytes()) == 0 && tile[1 - major] % 8 == 0,
        Layout,
        "a tile {tile:?} of {dtype} needs a multiple of 16 bytes along mode {major} and of 8 \
         elements across"
    );
    let atom = SmemLayoutAtom::widest(dtype, major == 1, tile[major]);
    let tiles = atom.tile(dtype, (tile[0], tile[1], stages).into_int_tuple(), None);
    let base = (16 / dtype.bytes()).ilog2();
    swizzled([atom.swizzle_bits, base, 3].map(i64::from), tiles.layout)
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
        let (start, swizzle) = match tensor.iterator() {
            TensorIterator::Swizzled { swizzle, start, .. } => {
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
            TensorIterator::Composed { .. } => {
                refuse!(Layout, "{user} cannot follow the inner function of {tensor}")
            }
            _ => (pointer.with_swizzle(None), pointer.swizzle()),
        };
        SharedTile { start, swizzle: hardware_swizzle(swizzle, user) }
    }
}

/// Checks a swizzle of byte addresses, and drops one that does nothing.
pub(crate) fn hardware_swizzle(swizzle: Option<Swizzle>, user: &str) -> Option<Swizzle> {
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
