"""CuTe DSL's names for pictures as LaTeX documents."""

from collections.abc import Callable
from typing import Any

from ferrocute._core import picture
from ferrocute._core._cute import size

Color = Callable[[int, int], str]


def _palette(name: str, threads: int, values: int) -> Color | None:
    """In a `_dual` palette the thread gives the colour, and the value its strength."""

    def tint(value: int) -> str:
        return f"!{55 - 35 * value // values if name.endswith('_dual') else 40}"

    def grey(thread: int, value: int) -> str:
        return f"black!{20 + 80 * (thread * 3 % 8) // 8}!white{tint(value)}"

    def rainbow(thread: int, value: int) -> str:
        first, second = ("red", "green") if 2 * thread < threads else ("green", "blue")
        return f"{second}!{200 * thread // threads % 100}!{first}{tint(value)}"

    known: dict[str, Color | None] = {"pastel": None, "white": lambda thread, value: "white"}
    known |= {"bw": grey, "bw_dual": grey, "rainbow": rainbow, "rainbow_dual": rainbow}
    if name not in known:
        raise ValueError(f"the palette {name!r} is not one of {', '.join(known)}")
    return known[name]


def print_latex(
    x: Any,
    *,
    color: Callable[[int], str] | None = None,
    render_func: Callable[[str], object] | None = None,
) -> None:
    """Prints a document with a static layout's offsets, or gives it to `render_func`."""
    (render_func or print)(picture(x).latex(color=color))


def print_latex_tv(
    layout_tv: Any,
    tile_mn: Any,
    *,
    color: Color | None = None,
    palette: str | Callable[[int, int], Color] | None = None,
    title: str | None = None,
    axis_labels: bool = False,
    render_func: Callable[[str], object] | None = None,
) -> None:
    """Prints a document with the thread and value that hold each element of a tile.

    `palette` takes the place of `color`: a name, or a function from the numbers of threads and of
    values to a `color`.
    """
    drawn = picture(layout_tv, tile_mn, title or "")
    if palette is not None:
        counts = size(layout_tv, mode=[0]), size(layout_tv, mode=[1])
        color = _palette(palette, *counts) if isinstance(palette, str) else palette(*counts)
    (render_func or print)(drawn.latex(color=color, numbers=axis_labels))
