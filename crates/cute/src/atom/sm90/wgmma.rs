//! `wgmma`: the instruction, and the descriptors of its operands in shared memory.

use std::sync::Arc;

use ferrocute_ir::{BinaryOp, DType, Op, Ptx};
use ferrocute_layout::tiling::Operand;
use ferrocute_layout::{self as algebra, Swizzle};
use itertools::iproduct;

use super::SharedTile;
use crate::atom::{MmaAtom, multiply};
use crate::isa::{bind, placeholders};
use crate::shape::expect_static;
use crate::trace::{build, with_launch};
use crate::{Memory, OrFail, Pred, Scalar, Tensor, ensure, refuse};

/// The bytes of one row of a core matrix, which has eight rows.
const CORE_BYTES: i64 = 16;

/// Adds `a * b` to the accumulator. `tiles` counts the instructions along M, N and K.
pub(in crate::atom) fn gemm(
    atom: MmaAtom,
    accumulate: Pred,
    [a, b]: [Tensor; 2],
    tiles: [usize; 3],
    accumulator: &mut [Scalar],
) {
    with_launch("wgmma", |_| ());
    let shape = atom.shape();
    let ([m, n, _], [rows, columns, depth]) = (shape.shape_mnk(), tiles);
    let (a, is_a_transposed) = match atom.memory(Operand::A) {
        Memory::Shared => descriptors(a, m),
        _ => (a.load().elements().to_vec(), false),
    };
    let (b, is_b_transposed) = descriptors(b, n);
    let (each, held) = (a.len() / (rows * depth), shape.values(Operand::C) as usize);
    let op = Op::Ptx(Arc::new(instruction(atom, [is_a_transposed, is_b_transposed])));
    for (k, column, row) in iproduct!(0..depth, 0..columns, 0..rows) {
        let c = &mut accumulator[(row + rows * column) * held..][..held];
        let scale_d = [if k == 0 { accumulate } else { true.into() }.into()];
        let (a, b) = (&a[(row + rows * k) * each..][..each], &b[column + columns * k..][..1]);
        c.copy_from_slice(&multiply(&op, &[c, a, b, &scale_d], 0));
    }
}

fn instruction(atom: MmaAtom, [is_a_transposed, is_b_transposed]: [bool; 2]) -> Ptx {
    let (shape, [a, b, c]) = (atom.shape(), atom.type_names());
    let words = atom.words(Operand::C);
    let (types, accumulator) = (vec![DType::U32; words], placeholders(DType::U32, words));
    let registers_a =
        (atom.memory(Operand::A) != Memory::Shared).then(|| placeholders(DType::U32, 4));
    let layout_a = if is_a_transposed { "col" } else { "row" };
    let layout_b = if is_b_transposed { "row" } else { "col" };
    let mut call = bind!(wgmma_mma_async(
        types,
        accumulator,
        0,
        0,
        shape.shape_mnk().to_vec(),
        a,
        b,
        c,
        (),
        "one",
        "one",
        layout_a,
        layout_b,
        (),
        registers_a,
        true
    ));
    call.ptx.instruction.name = "wgmma".to_owned();
    call.ptx
}

/// A descriptor for each instruction's part of an operand, and whether that is M- or N-major.
fn descriptors(operand: Tensor, rows: i64) -> (Vec<Scalar>, bool) {
    let tile = SharedTile::of(operand, "wgmma");
    let (layout, bytes) = (operand.layout(), i64::from(operand.dtype().bytes()));
    let matrix = expect_static(&layout.mode(0).or_fail(), "one wgmma's part of an operand");
    let Some((steps, is_transposed)) = steps(&matrix, rows, bytes, tile.swizzle) else {
        refuse!(Layout, "wgmma cannot read {operand}";
            "lay it out with `sm90::smem_layout`; only 16-bit operands can be M- or N-major")
    };
    let [leading, strided] = steps.map(|step| i128::from(step / CORE_BYTES));
    let mode = tile.swizzle.map_or(0, |swizzle| 4 - i128::from(swizzle.bits()));
    let starts = (0..layout.size().expect_static()).step_by(matrix.size() as usize);
    let descriptors = starts.map(|index| {
        let start = tile.start + layout.at(index).or_fail();
        ensure!(start.alignment() >= 16, Layout, "wgmma needs {operand} aligned to 16 bytes");
        build([start.address()], |builder, [address]| {
            // Only the part that changes is masked, so that the rest stays a constant to add.
            let (base, offset) = builder.function().base_and_offset(address);
            let (base, offset) =
                if offset % CORE_BYTES == 0 && offset >= 0 { (base, offset) } else { (address, 0) };
            let base = builder.binary_with(BinaryOp::And, base, 0x3ffff);
            let base = builder.binary_with(BinaryOp::Shr, base, 4);
            let low = builder.binary_with(BinaryOp::Add, base, leading << 16);
            let high = builder.integer(DType::U32, strided + (mode << 30));
            let first = builder.pack(&[low, high], DType::U64);
            builder.binary_with(BinaryOp::Add, first, (offset / CORE_BYTES).into())
        })
    });
    (descriptors.collect(), is_transposed)
}

/// The leading and the strided byte offset of the descriptor that gives this layout of `rows` by K,
/// and whether it is transposed. The PTX manual lists the layouts under "Strides" of `wgmma`.
fn steps(
    matrix: &algebra::Layout,
    rows: i64,
    bytes: i64,
    swizzle: Option<Swizzle>,
) -> Option<([i64; 2], bool)> {
    let depth = matrix.size() / rows;
    let at = |row: i64, k: i64| matrix.at(row + rows * k).or_fail() * bytes;
    let step = |row: i64, k: i64| if row < rows && k < depth { at(row, k) } else { 0 };
    let (span, core) = (CORE_BYTES << swizzle.map_or(0, Swizzle::bits), CORE_BYTES / bytes);
    let is_transposed = at(0, 1) != bytes;
    // An offset is contiguous for `run` elements along the major mode and then jumps by `along`;
    // across it, eight lines are `span` apart and then it jumps by `across`.
    let (run, along, across) = match (is_transposed, swizzle) {
        (false, None) => (core, step(0, core), step(8, 0)),
        (false, Some(_)) => (depth, CORE_BYTES, step(8, 0)),
        (true, _) => (span / bytes, step(span / bytes, 0), step(0, 8)),
    };
    let matches = (0..rows * depth).all(|index| {
        let (row, k) = (index % rows, index / rows);
        let (major, minor) = if is_transposed { (row, k) } else { (k, row) };
        at(row, k)
            == major % run * bytes + major / run * along + minor % 8 * span + minor / 8 * across
    });
    let steps = if is_transposed && swizzle.is_none() { [across, along] } else { [along, across] };
    let is_encodable =
        steps.iter().all(|step| step % CORE_BYTES == 0 && (0..1 << 18).contains(step));
    (matches && is_encodable && (bytes == 2 || !is_transposed)).then_some((steps, is_transposed))
}
