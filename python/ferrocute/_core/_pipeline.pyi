from collections.abc import Callable
from typing import Any

# Every argument of these functions is a traced value, or an object that holds such.
def __getattr__(name: str) -> Callable[..., Any]: ...
