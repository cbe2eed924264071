"""Which module a name means, by the alias table and the list of import-only names."""

from ferrocute._compat.aliases import ALIASES
from ferrocute._compat.import_only import IMPORT_ONLY

PACKAGE, CUTLASS, DISTRIBUTION = "ferrocute", "cutlass", "nvidia-cutlass-dsl"

_real_names: dict[str, str] = {}


def full_name(name: str) -> str:
    """The name of a module of the tables, with the leading `ferrocute`."""
    return f"{PACKAGE}.{name}".rstrip(".")


def resolve(name: str) -> str:
    """The real name of the module that `cutlass.X` or `ferrocute.X` means."""
    real = PACKAGE
    for part in name.split(".")[1:]:
        real = _real_names.get(f"{real}.{part}", f"{real}.{part}")
    return real


def public_name(module: str) -> str:
    """What a message calls a real module."""
    return module.replace("._compat.mlir", "._mlir").replace(f"{PACKAGE}._mlir", "cutlass._mlir")


def _parents(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[:length]) for length in range(1, len(parts))]


for _real, _aliases in ALIASES.items():
    for _alias in _aliases.split():
        _parent, _, _child = full_name(_alias).rpartition(".")
        _real_names[f"{resolve(_parent)}.{_child}"] = full_name(_real)

# The import-only names of each real module.
IMPORT_ONLY_NAMES = {resolve(full_name(module)): names for module, names in IMPORT_ONLY.items()}

# The modules that have a module of the tables inside them.
PACKAGES = {parent for name in (*_real_names, *IMPORT_ONLY_NAMES) for parent in _parents(name)}
