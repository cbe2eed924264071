//! Moves tiles of a matrix between global and shared memory, with the widest accesses that its
//! alignment and strides allow.

use ferrocute::prelude::*;

const ACCESS_BYTES: i64 = 16;
/// The bytes that all banks of shared memory span together.
const BANKS_BYTES: i64 = 128;

/// The widest access that a matrix is proved to allow.
pub(crate) struct Access {
    /// The mode along which its elements are contiguous.
    pub(crate) major: usize,
    /// Whether that mode is known to have stride 1.
    pub(crate) is_dense: bool,
    pub(crate) bytes: i64,
}

impl Access {
    pub(crate) fn of(matrix: Tensor) -> Self {
        let is_dense = |mode| matrix.stride(mode).as_static() == Some(1);
        let is_thin = |mode| matrix.extent(mode).as_static() == Some(1);
        let major = usize::from(!is_dense(0) || (is_dense(1) && !is_thin(1)));
        let element = i64::from(matrix.dtype().bytes());
        let multiple = |count: Int| element << count.divisibility().trailing_zeros().min(8);
        let limits = [
            if is_dense(major) { ACCESS_BYTES } else { element },
            matrix.pointer().alignment().into(),
            multiple(matrix.extent(major)),
            if is_thin(1 - major) { ACCESS_BYTES } else { multiple(matrix.stride(1 - major)) },
        ];
        let bytes = limits.into_iter().fold(ACCESS_BYTES, i64::min);
        Access { major, is_dense: is_dense(major), bytes }
    }

    /// Whether a TMA descriptor can address a matrix, batched along further modes.
    /// It takes any extents.
    pub(crate) fn suits_tma(matrices: Tensor) -> bool {
        let (major, bytes) = (Access::of(matrices).major, matrices.dtype().bytes());
        let is_aligned = |mode| {
            let stride = matrices.stride(mode) * bytes;
            let is_backward = stride.as_static().is_some_and(|stride| stride < 0);
            matrices.extent(mode).as_static() == Some(1)
                || (stride.divisibility().is_multiple_of(ACCESS_BYTES as u64) && !is_backward)
        };
        i64::from(matrices.pointer().alignment()) >= ACCESS_BYTES
            && matrices.stride(major).as_static() == Some(1)
            && (0..matrices.rank()).all(|mode| mode == major || is_aligned(mode))
    }

    pub(crate) fn is_widest(&self) -> bool {
        self.bytes == ACCESS_BYTES
    }
}

/// A matrix, and the stages of shared memory that hold its tiles.
pub(crate) struct StagedMatrix {
    matrix: Tensor,
    pub(crate) tile: [i64; 2],
    /// The mode along which elements are contiguous, in global and in shared memory.
    major: usize,
    /// How many elements one access moves.
    width: i64,
    /// `(tile[0], tile[1], stages)`.
    smem: Tensor,
    copy: TiledCopy,
}

impl StagedMatrix {
    pub(crate) fn new(matrix: Tensor, tile: [i64; 2], stages: i64, memory: Pointer) -> Self {
        let (dtype, bytes) = (matrix.dtype(), i64::from(matrix.dtype().bytes()));
        let threads = block_dim().x.expect_static();
        let access = Access::of(matrix);
        let (major, width) =
            (access.major, (access.bytes / bytes).min(tile[0] * tile[1] / threads));
        let ordered =
            |along: i64, across| if major == 0 { [along, across] } else { [across, along] };
        let compact = |along, across| layout(ordered(along, across), ordered(1, along));

        // Eight rows of one span of the banks. The swizzle spreads each 16-byte column over all
        // banks, so that `ldmatrix` reads it without a conflict.
        let row = tile[major].min(BANKS_BYTES / bytes);
        let swizzle =
            [row * bytes / ACCESS_BYTES, ACCESS_BYTES / bytes, 8].map(|it| it.ilog2().into());
        let smem = compact(row, 8).tile_to_shape((tile[0], tile[1], stages), (0, 1, 2)).or_fail();

        let along = (tile[major] / width).min(row / width).min(threads);
        let bits = (width * bytes * 8) as u32;
        let op = match bits {
            128 => CopyOp::Async(Cache::Global),
            32 | 64 => CopyOp::Async(Cache::Always),
            _ => CopyOp::Universal,
        };
        let across = (threads / along).min(tile[1 - major]);
        let copy = TiledCopy::new(
            CopyAtom::new(op, dtype, bits),
            compact(threads / across, across),
            compact(width, 1),
        );
        let smem = Tensor::new(memory, swizzled(swizzle, smem));
        StagedMatrix { matrix, tile, major, width, smem, copy }
    }

    pub(crate) fn is_column_major(&self) -> bool {
        self.major == 0
    }

    /// The shared memory of one stage.
    pub(crate) fn stage(&self, stage: Int) -> Tensor {
        self.smem.slice((.., .., stage))
    }

    /// Starts to copy the tile at a position into a stage, with zeros past the edges.
    pub(crate) fn fetch(&self, position: [Int; 2], stage: Int) {
        let (global, shared, inside) = self.parts(position, stage);
        match self.copy.atom().op() {
            CopyOp::Universal => shared.store(global.load_if(inside)),
            _ => self.copy.copy_if(inside, global, shared),
        }
    }

    /// Copies the first stage to the tile at a position, up to the edges.
    pub(crate) fn write_back(&self, position: [Int; 2]) {
        let (global, shared, inside) = self.parts(position, 0.into());
        let registers = shared.registers_like(shared.dtype());
        let atom = CopyAtom::universal(shared.dtype(), self.width as u32);
        atom.copy(shared, registers);
        atom.copy_if(inside, registers, global);
    }

    /// The thread's parts of a tile and of a stage, and whether each access is inside the matrix.
    fn parts(&self, position: [Int; 2], stage: Int) -> (Tensor, Tensor, Vector) {
        let mine = |tile| self.copy.partition_source(tile, thread_idx().x);
        let shape = self.matrix.shape();
        let coordinates = mine(Tensor::identity(&shape).tile(self.tile, position));
        let inside = coordinates.slice(((0, ..), .., ..)).within(&shape);
        (mine(self.matrix.tile(self.tile, position)), mine(self.stage(stage)), inside)
    }
}
