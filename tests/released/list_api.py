"""Writes Rust code that uses every public item of the workspace, with its exact signature.

The arguments are the files of `rustdoc --output-format json --document-hidden-items`, one for each
crate. The code goes to standard output; README.md has the commands.
"""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = Any
PRELUDE = {"Option", "Vec", "String", "Box", "Into", "From", "Fn", "FnMut", "FnOnce", "Clone"}
PRELUDE |= {"Copy", "Send", "Sync", "Sized", "Default", "PartialEq", "Eq", "IntoIterator"}
UNSTABLE_TRAITS = {"StructuralPartialEq", "Freeze", "UnsafeUnpin", "TrivialClone"}
UNCHECKED_TRAITS = UNSTABLE_TRAITS | {"Unpin", "UnwindSafe", "RefUnwindSafe", "Drop"}
# The field of each of these variants has another type than in the release. It is made from the
# released one with `into`, and has that one's fields, so its type is not checked.
CHANGED_FIELDS = {"ferrocute_ir::Op::Ptx", "ferrocute_ir::Op::EncodeTensorMap"}
REEXPORTED_BY = {"serde_core": "serde", "dlpack_rs": "ferrocute_ffi"}
NO_GENERICS = {"params": [], "where_predicates": []}

crates = {Path(name).stem: json.loads(Path(name).read_text()) for name in sys.argv[1:]}
# Each item as (crate, id), by the path at which it is defined.
defined = {
    (*entry["path"], entry["kind"]): (name, int(id_))
    for name, crate in crates.items()
    for id_, entry in crate["paths"].items()
    if entry["crate_id"] == 0
}


class Unnameable(Exception):
    """A signature has a type that users cannot name."""


def item_at(crate: str, id_: int) -> tuple[Json, str, Json]:
    """An item, its kind, and the details of that kind."""
    item = crates[crate]["index"][str(id_)]
    return (item, *next(iter(item["inner"].items())))


def resolve(crate: str, id_: int) -> tuple[str, int] | None:
    """The crate that defines an item and its id there, unless it is outside the workspace."""
    entry = crates[crate]["paths"].get(str(id_))
    if entry is None or entry["crate_id"] == 0:
        return crate, id_
    if entry["path"][0] == "ferrocute_macros":
        return None
    return defined.get((*entry["path"], entry["kind"]))


def exports(crate: str, id_: int, path: str) -> Iterator[tuple[str, tuple[str, int] | None]]:
    """Each public path inside a module or an enum, with its item."""
    details = item_at(crate, id_)[2]
    for member in details.get("items") or details.get("variants", []):
        item, kind, inner = item_at(crate, member)
        if kind in ("impl", "extern_crate") or (kind == "module" and inner["is_stripped"]):
            continue
        target = resolve(crate, inner["id"]) if kind == "use" else (crate, member)
        if kind == "use" and inner["is_glob"]:
            yield from exports(*target, path) if target else ()
            continue
        name = f"{path}::{inner['name'] if kind == 'use' else item['name']}"
        yield name, target
        if target and item_at(*target)[1] == "module" and not item_at(*target)[2]["is_stripped"]:
            yield from exports(*target, name)


paths = [found for name in sorted(crates) for found in exports(name, crates[name]["root"], name)]
shortest = {item: path for path, item in sorted(paths, key=lambda it: (-len(it[0]), it[0])) if item}


class Printer:
    """Prints the types of one crate. `Self` becomes `owner`, which implements `trait`."""

    def __init__(self, crate: str) -> None:
        self.crate, self.owner, self.trait = crate, "", ""

    def path(self, path: Json) -> str:
        if item := resolve(self.crate, path["id"]):
            if item not in shortest:
                raise Unnameable
            name = shortest[item]
        else:
            first, *middle, last = crates[self.crate]["paths"][str(path["id"])]["path"]
            if first in ("core", "alloc", "std"):
                modules = middle[: 1 + (middle[1:2] in (["atomic"], ["raw"]))]
                name = last if last in PRELUDE else "::".join(["std", *modules, last])
            else:
                name = f"{REEXPORTED_BY.get(first, first)}::{last}"
        return name + self.arguments(path["args"])

    def arguments(self, args: Json) -> str:
        if not args:
            return ""
        if call := args.get("parenthesized"):
            return f"({', '.join(map(self.type, call['inputs']))}){self.result(call['output'])}"
        args = args["angle_bracketed"]
        parts = [
            self.type(it["type"]) if "type" in it else it.get("lifetime") or it["const"]["expr"]
            for it in args["args"]
        ]
        for it in args["constraints"]:
            if equality := it["binding"].get("equality"):
                parts.append(f"{it['name']} = {self.type(equality['type'])}")
            else:
                parts.append(f"{it['name']}: {self.bounds(it['binding']['constraint'])}")
        return f"<{', '.join(parts)}>" if parts else ""

    def result(self, type_: Json) -> str:
        return f" -> {self.type(type_)}" if type_ else ""

    def bounds(self, bounds: Json) -> str:
        parts = [it["outlives"] for it in bounds if "outlives" in it]
        for it in [it["trait_bound"] for it in bounds if "trait_bound" in it]:
            lifetimes = ", ".join(parameter["name"] for parameter in it["generic_params"])
            prefix = f"for<{lifetimes}> " if lifetimes else "?" * (it["modifier"] == "maybe")
            parts.insert(0, prefix + self.path(it["trait"]))
        return " + ".join(parts)

    def type(self, type_: Json) -> str:
        ((kind, it),) = type_.items()
        match kind:
            case "primitive" | "generic":
                return {"Self": self.owner, "never": "!"}.get(it, it)
            case "resolved_path":
                return self.path(it)
            case "tuple":
                return f"({', '.join(map(self.type, it))}{',' * (len(it) == 1)})"
            case "slice":
                return f"[{self.type(it)}]"
            case "array":
                return f"[{self.type(it['type'])}; {it['len']}]"
            case "impl_trait":
                return f"impl {self.bounds(it)}"
            case "dyn_trait":
                return "dyn " + " + ".join(self.path(each["trait"]) for each in it["traits"])
            case "raw_pointer":
                return f"*{'mut' if it['is_mutable'] else 'const'} {self.type(it['type'])}"
            case "borrowed_ref":
                target = self.type(it["type"])
                target = f"({target})" if re.match(r"(impl|dyn) .* \+ ", target) else target
                lifetime = f"{it['lifetime']} " if it["lifetime"] else ""
                return f"&{lifetime}{'mut ' * it['is_mutable']}{target}"
            case "qualified_path":
                owner, name = self.type(it["self_type"]), it["name"] + self.arguments(it["args"])
                if it["trait"] and it["trait"]["path"]:
                    return f"<{owner} as {self.path(it['trait'])}>::{name}"
                return f"{owner}::{name}"
            case "function_pointer":
                inputs = ", ".join(self.type(each) for _, each in it["sig"]["inputs"])
                abi = 'extern "C" ' * (it["header"]["abi"] != "Rust")
                prefix = "unsafe " * it["header"]["is_unsafe"] + abi
                return f"{prefix}fn({inputs}){self.result(it['sig']['output'])}"
        raise ValueError(f"an unknown kind of type: {kind}")

    def generics(self, *scopes: Json, extra: tuple[str, ...] = ()) -> tuple[str, str]:
        """The list of parameters, and the `where` clause."""
        parameters, clauses = list(extra), []
        for scope in scopes:
            for it in scope["params"]:
                ((kind, details),) = it["kind"].items()
                if kind == "lifetime":
                    parameters.append(it["name"])
                elif kind == "const":
                    parameters.append(f"const {it['name']}: {self.type(details['type'])}")
                elif not details["is_synthetic"]:
                    parameters.append(f"{it['name']}: {self.bounds(details['bounds'])}".strip(": "))
            for it in [each["bound_predicate"] for each in scope["where_predicates"]]:
                clauses.append(f"{self.type(it['type'])}: {self.bounds(it['bounds'])}")
        parameters.sort(key=lambda it: not it.startswith("'"))
        where = f" where {', '.join(clauses)}" if clauses else ""
        return (f"<{', '.join(parameters)}>" if parameters else ""), where

    def use(self, id_: int, path: str, scope: Json = NO_GENERICS, *extra: str) -> Iterator[str]:
        """A function that calls a function, or reads a constant."""
        _, kind, it = item_at(self.crate, id_)
        if kind in ("constant", "assoc_const", "static"):
            parameters, where = self.generics(scope, extra=extra)
            type_ = re.sub("&(?!')", "&'static ", self.type(it["type"]))
            yield f"{parameters}(){where} {{ let _: &{type_} = &{path}; }}"
        if kind != "function":
            return
        names = [name for name, _ in it["sig"]["inputs"]]
        inputs = [self.type(type_) for _, type_ in it["sig"]["inputs"]]
        result = self.result(it["sig"]["output"])
        if names[:1] == ["self"] and re.match("&(?!')", inputs[0]) and re.search("&|'_", result):
            # Only a method's result borrows from its first argument without saying so.
            inputs[0], extra = "&'own " + inputs[0][1:], (*extra, "'own")
            result = re.sub("&(?!')", "&'own ", result).replace("'_", "'own")
        elif not any("&" in each or "'_" in each for each in inputs):
            result = result.replace("'_", "'static")
        parameters, where = self.generics(scope, it["generics"], extra=extra)
        given = [
            each["name"]
            for each in it["generics"]["params"]
            if "lifetime" not in each["kind"] and not each["name"].startswith("impl ")
        ]
        names = [chr(ord("a") + index) for index in range(len(inputs))]
        call = f"{path}{'::<' + ', '.join(given) + '>' if given else ''}({', '.join(names)})"
        call = f"unsafe {{ {call} }}" if it["header"]["is_unsafe"] else call
        inputs = [f"{name}: {type_}" for name, type_ in zip(names, inputs, strict=True)]
        yield f"{parameters}({', '.join(inputs)}){result}{where} {{ {call} }}"

    def pattern(self, kind: Json, is_open: bool) -> tuple[str, str]:
        """A pattern for the fields of a struct or variant, and statements that check them."""
        if not isinstance(kind, dict):
            return "", ""
        (it,) = kind.values()
        ids = it["fields"] if isinstance(it, dict) else it
        is_open |= None in ids or (isinstance(it, dict) and it["has_stripped_fields"])
        fields = [item_at(self.crate, id_) for id_ in ids if id_ is not None]
        parts = [f"{item['name']}: x{index}" for index, (item, _, _) in enumerate(fields)]
        checks = [f" let _: &{self.type(it[2])} = x{index};" for index, it in enumerate(fields)]
        return f"{{ {', '.join(parts + ['..'] * is_open)} }}", "".join(checks)

    def fields(self, id_: int, path: str) -> Iterator[str]:
        """Functions that match a struct's fields, or each variant of an enum."""
        item, kind, it = item_at(self.crate, id_)
        parameters, where = self.generics(it["generics"])
        names = ", ".join(each["name"] for each in it["generics"]["params"])
        start = f"{parameters}(x: &{path}{f'<{names}>' if names else ''}){where}"
        shapes = [(path, item, it)] if kind == "struct" else []
        for variant, _, details in [item_at(self.crate, each) for each in it.get("variants", [])]:
            shapes.append((f"{path}::{variant['name']}", variant, details))
        for name, owner, details in shapes:
            is_open = "non_exhaustive" in owner["attrs"]
            pattern, checks = self.pattern(details["kind"], is_open)
            checks = "" if name in CHANGED_FIELDS else checks
            # The alias of a variant without fields is a constant, which matches no reference.
            subject = "x" if pattern else "*x"
            if kind == "enum" or checks:
                yield f"{start} {{ if let {name} {pattern} = {subject} {{{checks} }} }}"

    def members(self, impls: list[int]) -> Iterator[str]:
        """Functions that use what some `impl` blocks provide."""
        traits = defaultdict(list)
        for _, _, it in [item_at(self.crate, each) for each in impls]:
            if it["blanket_impl"] or it["is_negative"]:
                continue
            try:
                self.owner = self.type(it["for"])
                if not it["trait"]:
                    for member in it["items"]:
                        name = item_at(self.crate, member)[0]["name"]
                        yield from self.checked(member, f"<{self.owner}>::{name}", it["generics"])
                elif "slice" in it["for"]:
                    continue
                elif it["trait"]["path"].split("::")[-1] not in UNCHECKED_TRAITS:
                    trait = self.path(it["trait"])
                    if not (it["is_synthetic"] and it["generics"]["params"]):
                        traits[(self.owner, *self.generics(it["generics"]))].append(trait)
            except Unnameable:
                continue
        for (owner, parameters, where), names in traits.items():
            bounds = re.sub("&(?!')", "&'_ ", " + ".join(sorted(names))).replace("'_", "'any")
            parameters = f"<'any, {parameters[1:] or '>'}" if "'any" in bounds else parameters
            yield f"{parameters}(x: {owner}) -> impl {bounds}{where} {{ x }}"

    def checked(self, *arguments: Any) -> Iterator[str]:
        """As `use`, but nothing for a signature that users cannot write."""
        try:
            yield from self.use(*arguments)
        except Unnameable:
            print(f"not checked: {arguments[1]}", file=sys.stderr)

    def uses(self, id_: int, path: str) -> Iterator[str]:
        """Functions that use an item and all that belongs to it."""
        _, kind, it = item_at(self.crate, id_)
        if kind in ("struct", "enum"):
            try:
                yield from self.fields(id_, path)
            except Unnameable:
                print(f"not checked: the fields of {path}", file=sys.stderr)
            yield from self.members(it["impls"])
        elif kind == "trait":
            names = ", ".join(each["name"] for each in it["generics"]["params"])
            trait = f"{path}<{names}>" if names else path
            for member in it["items"]:
                self.owner, name = "Own", item_at(self.crate, member)[0]["name"]
                call = f"<Own as {trait}>::{name}"
                yield from self.checked(member, call, it["generics"], f"Own: {trait}")
            yield from self.members(it["implementations"])
        else:
            yield from self.checked(id_, path)


def main() -> None:
    print("// Generated by list_api.py. Do not edit.")
    modules = defaultdict(set)
    for path, _ in paths:
        module, name = path.rsplit("::", 1)
        modules[module].add(name)
    for module, names in sorted(modules.items()):
        print(f"const _: () = {{ use {module}::{{{', '.join(sorted(names))}}}; }};")
    seen = set()
    for (crate, id_), path in sorted(shortest.items(), key=lambda it: it[1]):
        for function in Printer(crate).uses(id_, path):
            if function not in seen:
                seen.add(function)
                print(f"fn f{len(seen)}{function}")


main()
