"""The tensor cores, and the loads and stores of their fragments.

A fragment is a sequence of registers: numbers of 32 bits, or vectors that fill as many. The type
of several results is an `llvm.StructType`, and `llvm.extractvalue` picks one of them.
"""

from collections.abc import Sequence
from typing import Any

from ferrocute import _core
from ferrocute._core import _arch, _hopper
from ferrocute._types import numeric as _numeric
from ferrocute._types.numeric import Int32, Int64
from ferrocute.experimental.primitives import _emit
from ferrocute.experimental.primitives import _enums as enums

movmatrix_trans = _arch.movmatrix_trans
wgmma_fence_aligned = _hopper.fence
wgmma_commit_group_sync_aligned = _hopper.commit_group
wgmma_wait_group_sync_aligned = _hopper.wait_group

_ACCUMULATORS = {
    _numeric.Float16: "f16",
    _numeric.Float32: "f32",
    _numeric.Float64: "f64",
    _numeric.Int32: "s32",
}


def _matrices(count: int, layout: Any, shape: Any) -> str:
    _emit.refuse(shape=str(getattr(shape, "name", shape)).lower() not in ("none", "m8n8") and shape)
    is_transposed = _emit.word(enums.MMALayout, layout) == "col"
    return f".sync.aligned.m8n8.x{count}{'.trans' * is_transposed}.shared.b16"


@_emit.primitive
def ldmatrix(ptr: Any, num: int, layout: Any, *, shape: Any = None, src_format: Any = None) -> Any:
    """Reads 8x8 matrices of 16-bit elements: a word for one, and a vector for two or four."""
    _emit.refuse(src_format=src_format)
    text = f"ldmatrix{_matrices(num, layout, shape)} {_emit.braces(num)}, [{{}}]"
    words = _emit.emit(text, _emit.within("smem", ptr), gives=[Int32] * num)
    return words if num == 1 else _arch._vector(Int32, [*words])


@_emit.primitive
def stmatrix(ptr: Any, sources: Any, layout: Any, *, shape: Any = None) -> None:
    """Writes 8x8 matrices of 16-bit elements, from one word for each."""
    words = [sources] if isinstance(sources, _core.NumericBase) else [*sources]
    text = f"stmatrix{_matrices(len(words), layout, shape)} [{{}}], {_emit.braces(len(words))}"
    _emit.emit(text, _emit.within("smem", ptr), *words)


def _shape(shape: Any) -> str:
    m, n, k = map(int, [shape[it] for it in "mnk"] if isinstance(shape, dict) else shape)
    return f"m{m}n{n}k{k}"


def _accumulator(register: Any) -> str:
    """PTX's name for the elements of an accumulator, from a register or from its type."""
    is_value = isinstance(register, _core.NumericBase | _core.TensorSSA)
    dtype = register.dtype if is_value else getattr(register, "element_type", register)
    if dtype not in _ACCUMULATORS:
        raise _emit.invalid(f"an accumulator holds f16, f32, f64 or s32, not {dtype}")
    return _ACCUMULATORS[dtype]


def _operand_type(given: Any, fragment: Sequence[Any]) -> str:
    implied = {"f16": "f16", "f32": "tf32", "f64": "f64"}.get(
        _ACCUMULATORS.get(fragment[0].dtype, "")
    )
    if given is None and implied is None:
        raise _emit.invalid(
            f"name the PTX type of an operand that is packed in {fragment[0].dtype}"
        )
    return _emit.word(enums.MMAType, given, implied)


def _multiply(name: str, res: Any, *fragments: Sequence[Any], rest: Sequence[Any] = ()) -> Any:
    lists = [_emit.braces(len(it)) for it in (res.body, *fragments)]
    registers = (register for fragment in fragments for register in fragment)
    text = f"{name} {', '.join(lists + ['{}'] * len(rest))}"
    return _emit.emit(text, *registers, *rest, gives=res.body)


def _types(res: Any, a: Any, b: Any, c: Any, types: tuple[Any, Any], overflow: Any) -> str:
    saturates = _emit.word(enums.MMAIntOverflow, overflow) == "satfinite"
    names = _accumulator(res.body[0]), *map(_operand_type, types, (a, b)), _accumulator(c[0])
    return ".satfinite" * saturates + "".join(f".{it}" for it in names)


@_emit.primitive
def mma_sync(
    res: Any,
    shape: Any,
    layout_a: Any,
    layout_b: Any,
    operand_a: Sequence[Any],
    operand_b: Sequence[Any],
    operand_c: Sequence[Any],
    *,
    b1_op: Any = None,
    int_overflow_behavior: Any = None,
    multiplicand_a_ptx_type: Any = None,
    multiplicand_b_ptx_type: Any = None,
) -> Any:
    """A warp computes the registers of `A * B + C`, for a shape `(m, n, k)` (`mma.sync`)."""
    fragments = [*operand_a], [*operand_b], [*operand_c]
    layouts = ".".join(_emit.word(enums.MMALayout, it) for it in (layout_a, layout_b))
    types = multiplicand_a_ptx_type, multiplicand_b_ptx_type
    name = f"mma.sync.aligned.{_shape(shape)}.{layouts}"
    name += _types(res, *fragments, types, int_overflow_behavior)
    bit_op = _emit.word(enums.MMAB1Op, b1_op, "none")
    return _multiply(name + f".{bit_op.replace('_', '.')}" * (bit_op != "none"), res, *fragments)


@_emit.primitive
def mma_sp_sync(
    res: Any,
    shape: Any,
    operand_a: Sequence[Any],
    operand_b: Sequence[Any],
    operand_c: Sequence[Any],
    sparse_metadata: Any,
    sparsity_selector: Any,
    *,
    int_overflow_behavior: Any = None,
    multiplicand_a_ptx_type: Any = None,
    multiplicand_b_ptx_type: Any = None,
    ordered_metadata: Any = None,
    kind: Any = None,
) -> Any:
    """A warp computes the registers of `A * B + C`, where half of A is zero (`mma.sp`)."""
    _emit.refuse(kind=kind)
    fragments = [*operand_a], [*operand_b], [*operand_c]
    types = multiplicand_a_ptx_type, multiplicand_b_ptx_type
    name = f"mma.sp{'::ordered_metadata' * bool(ordered_metadata)}.sync.aligned.{_shape(shape)}"
    name += ".row.col" + _types(res, *fragments, types, int_overflow_behavior)
    return _multiply(name, res, *fragments, rest=(Int32(sparse_metadata), int(sparsity_selector)))


@_emit.primitive
def wgmma_mma_async(
    results_: Any,
    inouts: Sequence[Any],
    descriptor_a: Any,
    descriptor_b: Any,
    shape: Any,
    type_a: Any,
    type_b: Any,
    type_d: Any,
    scale_d: Any,
    scale_a: Any,
    scale_b: Any,
    layout_a: Any,
    layout_b: Any,
    *,
    satfinite: Any = None,
) -> Any:
    """A warpgroup starts `A * B + D` on matrices in shared memory, and returns D's registers.

    They hold the result once `wgmma_wait_group_sync_aligned` has waited for it.
    """
    d, a, b = (_emit.word(enums.WGMMAType, it) for it in (type_d, type_a, type_b))
    signs = [-1 if _emit.word(enums.WGMMAScaleIn, it) == "neg" else 1 for it in (scale_a, scale_b)]
    layouts = [_emit.word(enums.MMALayout, it) for it in (layout_a, layout_b)]
    transposes = [int(layouts[0] == "col"), int(layouts[1] == "row")]
    if a not in ("f16", "bf16") and any(transposes) or d == "s32" and -1 in signs:
        raise _emit.invalid(f"`wgmma` of {a} cannot transpose, or negate integers")
    numbers = [int(_emit.word(enums.WGMMAScaleOut, scale_d) == "one")]
    numbers += signs * (d != "s32") + transposes * (a in ("f16", "bf16"))
    saturates = _emit.word(enums.MMAIntOverflow, satfinite) == "satfinite"
    count = len(results_.body)
    registers = ", ".join(f"${at}" for at in range(count))
    text = (
        f"wgmma.mma_async.sync.aligned.{_shape(shape)}{'.satfinite' * saturates}.{d}.{a}.{b}"
        f" {{{registers}}}, ${2 * count}, ${2 * count + 1}, {', '.join(map(str, numbers))};"
    )
    constraints = ",".join(["=r"] * count + [*map(str, range(count)), "l", "l"])
    operands = [*inouts, Int64(descriptor_a), Int64(descriptor_b)]
    return _arch._constrained_ptx(text, constraints, [*results_.body], operands, True)


def _field(first: int, bits: int) -> property:
    return property(lambda descriptor: Int64(descriptor) >> first & (1 << bits) - 1)


class WgmmaSmemDesc(Int64):  # type: ignore[valid-type,misc]
    """The descriptor of a matrix in shared memory. Its address and offsets count 16 bytes."""

    start_address = _field(0, 14)
    leading_byte_offset = _field(16, 14)
    stride_byte_offset = _field(32, 14)
    base_offset = _field(49, 3)
    layout_type = _field(62, 2)

    def advance_start_address(self, byte_increment: Any) -> Any:
        """The descriptor of the matrix so many bytes further on."""
        moved = (self.start_address + (Int64(byte_increment) >> 4)) & 0x3FFF
        return WgmmaSmemDesc(Int64(self) & ~0x3FFF | moved)


def _wmma_access(name: str, ptr: Any, shape: Any, layout: Any, eltype: Any) -> str:
    space, kind = _emit.state_space(ptr), _emit.word(enums.MMAType, eltype)
    layout = _emit.word(enums.MMALayout, layout)
    return f"wmma.{name}.sync.aligned.{layout}.{_shape(shape)}.{space}.{kind}"


@_emit.primitive
def wmma_load(
    res: Any, ptr: Any, stride: Any, m: int, n: int, k: int, layout: Any, eltype: Any, frag: Any
) -> Any:
    """A warp reads the fragment "a", "b" or "c" of a matrix whose `stride` counts elements."""
    name = _wmma_access(f"load.{_emit.word(enums.MMAFrag, frag)}", ptr, (m, n, k), layout, eltype)
    text = f"{name} {_emit.braces(len(res.body))}, [{{}}], {{}}"
    return _emit.emit(text, _emit.pointer(ptr), Int32(stride), gives=res.body)


@_emit.primitive
def wmma_store(
    ptr: Any, m: int, n: int, k: int, layout: Any, eltype: Any, args: Sequence[Any], stride: Any
) -> None:
    """A warp writes an accumulator to a matrix whose `stride` counts elements."""
    name = _wmma_access("store.d", ptr, (m, n, k), layout, eltype)
    text = f"{name} [{{}}], {_emit.braces(len(args))}, {{}}"
    _emit.emit(text, _emit.pointer(ptr), *args, Int32(stride))


@_emit.primitive
def wmma_mma(
    res: Any,
    m: int,
    n: int,
    k: int,
    layout_a: Any,
    layout_b: Any,
    eltype_a: Any,
    eltype_b: Any,
    args: Sequence[Any],
) -> Any:
    """A warp computes `A * B + C` from the registers of all three, in that order.

    `eltype_a` is the type of A and B, and `eltype_b` that of the accumulator.
    """
    operand, accumulator = (_emit.word(enums.MMAType, it) for it in (eltype_a, eltype_b))
    held = len(args) - len(res.body)
    # A fragment of f16 has eight registers in every shape.
    of_a = held // 2 if operand == "f16" else held * m // (m + n)
    types = [accumulator, *[operand] * 2 * (operand != "f16"), accumulator]
    layouts = [_emit.word(enums.MMALayout, it) for it in (layout_a, layout_b)]
    name = ".".join(["wmma.mma.sync.aligned", *layouts, _shape((m, n, k)), *types])
    return _multiply(name, res, args[:of_a], args[of_a:held], args[held:])
