"""The row kernels of `ferrocute.kernels`. Matrices are (rows, columns), with any strides.

Each takes `longest`, a bound on a run-time length of the rows that leaves one kernel to compile in
place of several, and `plan`, a `RowPlan` in place of the library's choice.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from ferrocute._core import _cute, workspace_rows
from ferrocute._core._cute import Tensor

__all__ = [
    "RowPlan",
    "cross_entropy",
    "cross_entropy_backward",
    "layer_norm",
    "layer_norm_backward",
    "rms_norm",
    "rms_norm_backward",
    "softmax",
    "softmax_backward",
    "workspace_rows",
]


class RowPlan(NamedTuple):
    """How threads share the rows: a row's team is `threads` threads in each of `blocks` blocks."""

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


def _launch(name: str, arguments: dict[str, Any]) -> None:
    _cute._launch_rows(name, arguments, *[arguments[it] for it in ("stream", "longest", "plan")])


def rms_norm(
    x: Tensor,
    out: Tensor,
    stream: Any = None,
    *,
    eps: Any,
    weight: Tensor | None = None,
    rstd: Tensor | None = None,
    longest: int | None = None,
    plan: RowPlan | None = None,
) -> None:
    """Launches `out = x * rstd * weight`, where each row's `rstd` is `1 / sqrt(mean(x²) + eps)`."""
    _launch("rms_norm", locals())


def rms_norm_backward(
    dy: Tensor,
    x: Tensor,
    rstd: Tensor,
    dx: Tensor,
    stream: Any = None,
    *,
    weight: Tensor | None = None,
    dweight: Tensor | None = None,
    workspace: Tensor | None = None,
    longest: int | None = None,
    plan: RowPlan | None = None,
) -> None:
    """Launches its gradients. `dweight` needs a `Float32` workspace of `workspace_rows` rows."""
    _launch("rms_norm_backward", locals())


def layer_norm(
    x: Tensor,
    out: Tensor,
    stream: Any = None,
    *,
    eps: Any,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    mean: Tensor | None = None,
    rstd: Tensor | None = None,
    longest: int | None = None,
    plan: RowPlan | None = None,
) -> None:
    """Launches `out = (x - mean) * rstd * weight + bias`; `rstd` is `1 / sqrt(variance + eps)`."""
    _launch("layer_norm", locals())


def layer_norm_backward(
    dy: Tensor,
    x: Tensor,
    mean: Tensor,
    rstd: Tensor,
    dx: Tensor,
    stream: Any = None,
    *,
    weight: Tensor | None = None,
    dweight: Tensor | None = None,
    dbias: Tensor | None = None,
    workspace: Tensor | None = None,
    longest: int | None = None,
    plan: RowPlan | None = None,
) -> None:
    """Launches its gradients. `dweight` and `dbias` need a workspace, as for the RMS norm."""
    _launch("layer_norm_backward", locals())


def softmax(
    x: Tensor,
    out: Tensor,
    stream: Any = None,
    *,
    longest: int | None = None,
    plan: RowPlan | None = None,
) -> None:
    """Launches `out = exp(x) / sum(exp(x))` along each row."""
    _launch("softmax", locals())


def softmax_backward(
    dy: Tensor,
    y: Tensor,
    dx: Tensor,
    stream: Any = None,
    *,
    longest: int | None = None,
    plan: RowPlan | None = None,
) -> None:
    """Launches its gradient, from its result `y`."""
    _launch("softmax_backward", locals())


def cross_entropy(
    x: Tensor,
    labels: Tensor,
    losses: Tensor,
    stream: Any = None,
    *,
    weight: Tensor | None = None,
    ignore_index: Any = -100,
    label_smoothing: Any = None,
    max: Tensor | None = None,
    log_sum: Tensor | None = None,
    total: Tensor | None = None,
    divisor: Tensor | None = None,
    longest: int | None = None,
    plan: RowPlan | None = None,
) -> None:
    """Launches each row's loss. `max` and `log_sum` get what the gradient needs of each row.

    `total`, of one element, gets the losses' sum. With `divisor`, which gets the sum of the counted
    rows' weights, it gets their mean.
    """
    _launch("cross_entropy", locals())


def cross_entropy_backward(
    dy: Tensor,
    x: Tensor,
    labels: Tensor,
    max: Tensor,
    log_sum: Tensor,
    dx: Tensor,
    stream: Any = None,
    *,
    weight: Tensor | None = None,
    ignore_index: Any = -100,
    label_smoothing: Any = None,
    divisor: Tensor | None = None,
    longest: int | None = None,
    plan: RowPlan | None = None,
) -> None:
    """Launches its gradient. `dy` has an element for each row, or one for all."""
    _launch("cross_entropy_backward", locals())
