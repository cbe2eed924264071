"""F-strings whose run-time values `printf` can show."""

from typing import Any

from ferrocute._core._cute import is_static


class Interpolated(str):
    """An f-string's text, with the format and values that `printf` prints in its place."""

    arguments: list[Any]


def interpolate(*pieces: Any) -> str:
    """Joins texts and pairs of a value and its format options."""
    text, template, values = "", "", []
    for piece in pieces:
        value, options = piece if isinstance(piece, tuple) else (piece, "")
        shown = format(value, options)
        text += shown
        if is_static(value):
            template += shown.replace("{", "{{").replace("}", "}}").replace("%", "%%")
        else:
            template += f"%{options}" if options[-1:].isalpha() else "{}"
            values.append(value)
    if not values:
        return text
    result = Interpolated(text)
    result.arguments = [template, *values]
    return result
