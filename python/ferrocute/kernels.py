"""The library's kernels, for use inside a function marked `@cute.jit`.

Each function is made from its operation's descriptor. It takes the required tensors, then `stream`,
and the other arguments by keyword.
"""

from collections.abc import Callable
from inspect import Parameter, Signature
from types import FunctionType
from typing import Any, NamedTuple

from ferrocute import _core
from ferrocute._compat.names import refuse_others
from ferrocute._core import _cute
from ferrocute._core import workspace_rows as workspace_rows
from ferrocute._flow import Constexpr
from ferrocute._jit.jit import jit

_KERNELS = {it.name: it for it in _core.describe_kernels()}


class RowPlan(NamedTuple):
    """How a row kernel's threads share the rows, as its `plan`.

    The threads of one row are called its team: `threads` threads in each of `blocks` blocks.
    """

    threads: int
    # The accesses that a thread handles at once.
    steps: int
    # Where a row is between the passes: "registers", "shared" or "global".
    home: str = "registers"
    blocks: int = 1
    # The teams in one block.
    teams: int = 1
    # Unless it is 0, the blocks for each multiprocessor, whose teams take one row after another.
    resident: int = 0
    # How many rows such a team has in shared memory at once.
    stages: int = 1
    min_blocks: int = 0
    # Whether a norm's weight and bias are read first, and kept where the row is.
    holds_vectors: bool = False


class TensorOpGemm:
    """`c = a @ b.T` for each batch, on tensor cores, with `Float16` or `BFloat16` operands.

    `atom_layout_mnk` says how many warps share a tile along M, N and K.
    """

    def __init__(
        self, ab_dtype: Any, c_dtype: Any, acc_dtype: Any, atom_layout_mnk: tuple[int, int, int]
    ) -> None:
        self.ab_dtype, self.c_dtype, self.acc_dtype = ab_dtype, c_dtype, acc_dtype
        self.atom_layout_mnk = atom_layout_mnk

    def __call__(
        self,
        mA: _cute.Tensor,
        mB: _cute.Tensor,
        mC: _cute.Tensor,
        stream: Any = None,
        epilogue_op: Callable[[Any], Any] | None = None,
    ) -> None:
        """Launches it on tensors of (M,K,L), (N,K,L) and (M,N,L), with any strides.

        `epilogue_op` changes a thread's accumulators, a `TensorSSA`, before they are stored.
        """
        arguments = {"a": mA, "b": mB, "c": mC, "warps": self.atom_layout_mnk}
        types = {"ab_dtype": self.ab_dtype, "c_dtype": self.c_dtype, "accumulator": self.acc_dtype}
        _launch("TensorOpGemm", stream, arguments | types | {"epilogue_op": epilogue_op}, {})


def _launch(name: str, stream: Any, arguments: dict[str, Any], classes: dict[str, Any]) -> None:
    """Traces a kernel. `classes` holds what an operator has found out about some of the tensors."""
    for it in _KERNELS[name].parameters:
        if it.kind == "ScalarFunction" and isinstance(arguments.get(it.name), FunctionType):
            arguments[it.name] = jit(arguments[it.name])
    _cute._launch_kernel(name, stream, arguments, classes)


@jit(preprocess=False)
def _launch_jit(
    values: Any, name: Constexpr, names: Constexpr, constants: Constexpr, classes: Constexpr
) -> None:
    """Runs an operator that has Python functions among its constants."""
    _launch(name, None, dict([*zip(names, values, strict=True), *constants]), dict(classes))


def _define(kernel: Any) -> Callable[..., None]:
    name = kernel.name
    tensors = [
        it for it in kernel.parameters if it.kind in ("Input", "Output") and not it.is_optional
    ]
    options = {it.label: it for it in kernel.parameters if it not in tensors}
    parameters = [Parameter(it.name, Parameter.POSITIONAL_OR_KEYWORD) for it in tensors]
    parameters.append(Parameter("stream", Parameter.POSITIONAL_OR_KEYWORD, default=None))
    for label, it in options.items():
        default = None if it.is_optional else Parameter.empty
        parameters.append(Parameter(label, Parameter.KEYWORD_ONLY, default=default))
    signature = Signature(parameters)

    def launch(*args: Any, **kwargs: Any) -> None:
        given = signature.bind(*args, **kwargs).arguments
        named = {options[key].name if key in options else key: it for key, it in given.items()}
        _launch(name, named.pop("stream", None), named, {})

    launch.__name__ = launch.__qualname__ = name
    launch.__doc__, vars(launch)["__signature__"] = kernel.doc, signature
    return launch


globals().update({it.kernel: _define(_KERNELS[it.kernel]) for it in _core.describe_operators()})

__getattr__ = refuse_others(__name__)
