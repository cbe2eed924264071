from typing import Any, TypedDict

class LocIp(TypedDict, total=False):
    """CuTe DSL's keywords for a source location and an insertion point. Both are ignored."""

    loc: Any
    ip: Any
