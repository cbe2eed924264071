//! The tensor cores, and the loads and stores of their fragments.
//!
//! A fragment is a list of registers: numbers of 32 or 64 bits, or vectors that fill as many.

use super::*;

const FRAGMENT: Kind = List(&Value);
const SIZE: Kind = Immediate(1, 256);
const WGMMA: Note = Since(Wgmma, (8, 0));
const HAS_TYPES: Note = Check(
    |it| {
        let has_type = |name, fragment| it.holds(name) || it.holds(fragment);
        has_type("multiplicand_a_ptx_type?", "operand_a.type=f16,f32,f64")
            && has_type("multiplicand_b_ptx_type?", "operand_b.type=f16,f32,f64")
    },
    "name the PTX type of an operand whose registers do not hold f16, f32 or f64",
);

/// The spelling of an `mma`, from what comes before its types, after them, and after its fragments.
macro_rules! mma {
    ($opcode:literal, $suffix:literal, $rest:literal) => {
        concat!(
            $opcode,
            "<.{int_overflow_behavior}>.{res.type}",
            ".<{multiplicand_a_ptx_type}/{operand_a.type=f32}tf32/{operand_a.type}>",
            ".<{multiplicand_b_ptx_type}/{operand_b.type=f32}tf32/{operand_b.type}>",
            ".{operand_c.type}",
            $suffix,
            " {d.braced}, {operand_a.braced}, {operand_b.braced}, {operand_c.braced}",
            $rest,
        )
    };
}

instructions! {
    /// Reads 8x8 matrices of 16-bit elements, one for each of 1, 2 or 4 types of 32 bits.
    ldmatrix(
        ptr: SHARED, types: Types, layout: MMALayout; shape: LoadShape, src_format: LoadSrcFormat
    ) -> [d: Like("types")]
        => "ldmatrix.sync.aligned.m8n8.x{types.len}<{layout=col}.trans>.shared.b16 \
            {d.braced}, [{ptr}]",
        Reads;
    /// Writes 8x8 matrices of 16-bit elements, from one word for each.
    stmatrix(ptr: SHARED, sources: FRAGMENT, layout: MMALayout; shape: StoreShape)
        => "stmatrix.sync.aligned.m8n8.x{sources.len}<{layout=col}.trans>.shared.b16 \
            [{ptr}], {sources.braced}", SideEffect, Since(StoreMatrix, (7, 8));
    /// Transposes the 8x8 matrix of 16-bit elements of which each lane holds two.
    movmatrix_trans(src: U32) -> d: I32
        => "movmatrix.sync.aligned.m8n8.trans.b16 {d}, {src}", SideEffect, Since(Baseline, (7, 8));

    /// Computes a warp's registers of `A * B + C`, whose types are `res`, for a shape `(m, n, k)`.
    mma_sync(
        res: Types, shape: Shape, layout_a: MMALayout, layout_b: MMALayout,
        operand_a: FRAGMENT, operand_b: FRAGMENT, operand_c: FRAGMENT;
        multiplicand_a_ptx_type: MMAType, multiplicand_b_ptx_type: MMAType,
        int_overflow_behavior: MMAIntOverflow, b1_op: MMAB1Op
    ) -> [d: Like("res")]
        => mma!("mma.sync.aligned.{shape}.{layout_a}.{layout_b}", "<.{b1_op}>", ""),
        Reads, HAS_TYPES, With(".and.popc", Baseline, (7, 1)), With(".f32.e", Fp8, (8, 4)),
        With(".f16.e", Fp8, (8, 7)), With("k16.row.col.f32.e", Fp8, (8, 7));
    /// Computes a warp's registers of `A * B + C`, where half of A is zero (`mma.sp`).
    mma_sp_sync(
        res: Types, shape: Shape, operand_a: FRAGMENT, operand_b: FRAGMENT, operand_c: FRAGMENT,
        sparse_metadata: U32, sparsity_selector: Immediate(0, 3);
        multiplicand_a_ptx_type: MMAType, multiplicand_b_ptx_type: MMAType,
        int_overflow_behavior: MMAIntOverflow, ordered_metadata: Flag, kind: Unsupported
    ) -> [d: Like("res")] => mma!(
            "mma.sp<{ordered_metadata?}::ordered_metadata>.sync.aligned.{shape}.row.col", "",
            ", {sparse_metadata}, {sparsity_selector}"
        ), Reads, HAS_TYPES, Since(Baseline, (7, 1)), With("ordered_metadata?", Baseline, (8, 5)),
        With(".f32.e", Fp8, (8, 4));

    /// Starts a warpgroup's `A * B + D`, and returns D's registers, whose types are `results_`.
    /// They hold the result after a `wgmma.wait_group`. `registers_a` takes the place of A's
    /// descriptor, and the run-time condition `accumulate` that of `scale_d`.
    wgmma_mma_async(
        results_: Types, inouts: FRAGMENT, descriptor_a: U64, descriptor_b: U64, shape: Shape,
        type_a: MMAType, type_b: MMAType, type_d: MMAType, scale_d: WGMMAScaleOut,
        scale_a: WGMMAScaleIn, scale_b: WGMMAScaleIn, layout_a: MMALayout, layout_b: MMALayout;
        satfinite: MMAIntOverflow, registers_a: FRAGMENT, accumulate: PRED
    ) -> [d: Like("results_")]
        => "wgmma.mma_async.sync.aligned.{shape}<.{satfinite}>.{type_d}.{type_a}.{type_b} \
            {d.braced}, <{registers_a}/{descriptor_a}>, {descriptor_b}, <{accumulate}/{scale_d}>\
            <{type_d=s32}/, {scale_a}, {scale_b}>\
            <{type_a=f16,bf16}<{registers_a?}/, <{layout_a=col}1/0>>, <{layout_b=row}1/0>>",
        SideEffect, WGMMA, Updates("inouts"),
        With(".s8.u8", Wgmma, (8, 4)), With(".u8.s8", Wgmma, (8, 4)),
        Check(|it| it.len("inouts") == it.len("results_"), "each of `inouts` needs a result"),
        Check(
            |it| it.holds("type_a=f16,bf16")
                || it.holds("layout_a=row") && it.holds("layout_b=col"),
            "`wgmma` can transpose only f16 and bf16",
        ),
        Check(
            |it| !it.holds("type_d=s32") || it.holds("scale_a=1") && it.holds("scale_b=1"),
            "`wgmma` cannot negate integers",
        );
    /// Must come before a warpgroup's `wgmma`s, once it has written their registers.
    wgmma_fence_aligned() => "wgmma.fence.sync.aligned", SideEffect, WGMMA;
    /// Closes a group of the warpgroup's `wgmma`s.
    wgmma_commit_group_sync_aligned() => "wgmma.commit_group.sync.aligned", SideEffect, WGMMA;
    /// Waits until at most `group` of the warpgroup's latest groups of `wgmma`s are unfinished.
    wgmma_wait_group_sync_aligned(group: Immediate(0, 7))
        => "wgmma.wait_group.sync.aligned {group}", SideEffect, WGMMA;

    /// Reads a warp's fragment "a", "b" or "c" of a matrix whose `stride` counts elements.
    wmma_load(
        res: Types, ptr: ANY_MEMORY, stride: U32, m: SIZE, n: SIZE, k: SIZE, layout: MMALayout,
        eltype: MMAType, frag: MMAFrag
    ) -> [d: Like("res")]
        => "wmma.load.{frag}.sync.aligned.{layout}.m{m}n{n}k{k}.{ptr.space}.{eltype} \
            {d.braced}, [{ptr}], {stride}", SideEffect;
    /// Writes a warp's accumulator to a matrix whose `stride` counts elements.
    wmma_store(
        ptr: ANY_MEMORY, m: SIZE, n: SIZE, k: SIZE, layout: MMALayout, eltype: MMAType,
        args: FRAGMENT, stride: U32
    ) => "wmma.store.d.sync.aligned.{layout}.m{m}n{n}k{k}.{ptr.space}.{eltype} \
            [{ptr}], {args.braced}, {stride}", WritesGlobal;
    /// Computes a warp's `A * B + C` from fragments that `wmma.load` has read.
    wmma_mma(
        res: Types, shape: Shape, layout_a: MMALayout, layout_b: MMALayout, operand: MMAType,
        accumulator: MMAType, a: FRAGMENT, b: FRAGMENT, c: FRAGMENT
    ) -> [d: Like("res")]
        => "wmma.mma.sync.aligned.{layout_a}.{layout_b}.{shape}.{accumulator}\
            <{operand=f16}/.{operand}.{operand}>.{accumulator} \
            {d.braced}, {a.braced}, {b.braced}, {c.braced}", SideEffect;
}
