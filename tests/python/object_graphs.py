"""Seeded graphs of Python objects of many kinds, with the source text that reads and changes them.

    graph = Graph(random.Random(seed))
    scope = load(graph.source + "root = build()", "<graph>")
    number = graph.numbers[0]
    exec(number.write("5"), scope)
    assert eval(number.read, scope) == 5

Each node has three fields, which hold integers or other nodes. Some nodes have several parents.
"""

import linecache
from dataclasses import dataclass

# Names that a class or a module of a program can have, though a library has them too.
MODULE_NAMES = ["program", "torch._inductor.x", "numpy.mine", "types", "queue", "ferrocute.mine"]

PROLOGUE = """
import abc, argparse, array, collections, contextvars, ctypes, dataclasses, enum, functools
import threading, types, weakref
import numpy as np

def fill(it, a, b, c):
    it.f0, it.f1, it.f2 = a, b, c
    return it

class Plain:
    def get(self, k):
        return getattr(self, f"f{k}")
    def put(self, k, value):
        setattr(self, f"f{k}", value)

class Slotted:
    __slots__ = ("f0", "f1", "f2")

@dataclasses.dataclass(frozen=True)
class Frozen:
    f0: object
    f1: object
    f2: object

class Forwarding:
    def __init__(self, *fields):
        vars(self)["fields"] = dict(zip(("f0", "f1", "f2"), fields))
    def __getattr__(self, name):
        if name not in vars(self).get("fields", ()):
            raise AttributeError(name)
        return self.fields[name]
    def __setattr__(self, name, value):
        self.fields[name] = value

class Properties:
    def __init__(self, *fields):
        self._fields = list(fields)
    f0, f1, f2 = (
        property(lambda it, k=k: it._fields[k], lambda it, x, k=k: it._fields.__setitem__(k, x))
        for k in range(3)
    )

Made = dataclasses.make_dataclass("Made", ["f0", "f1", "f2"])
Typed = type("Typed", (abc.ABC,), {})
Renamed = type("Renamed", (), {"__module__": MODULE_NAME})
List, Dict, Tuple, Set, Text = (type("Sub", (it,), {}) for it in (list, dict, tuple, set, str))

def closure(*given):
    a, b, c = given
    def access(k, *value):
        nonlocal a, b, c
        if not value:
            return (a, b, c)[k]
        a, b, c = (value[0] if j == k else it for j, it in enumerate((a, b, c)))
    return access

def defaults(*given):
    return lambda *, fields=list(given): fields

def generator(*given):
    def run(fields):
        while True:
            yield fields
    made = run(list(given))
    next(made)
    return made

def singleton(*given):
    made = functools.cache(lambda: list(given))
    made()
    return made

def weak(*given):
    it = fill(Plain(), *given)
    return weakref.ref(it, lambda _: it)  # The callback keeps it alive.

def module(*given):
    made = fill(types.ModuleType(MODULE_NAME), *given)
    for k in range(3):
        exec(f"def get{k}(): return f{k}\\ndef put{k}(x):\\n global f{k}\\n f{k} = x", vars(made))
    return made

def variables(*given):
    made = tuple(contextvars.ContextVar("field") for _ in given)
    for variable, value in zip(made, given):
        variable.set(value)
    return made

def objects(*given):
    made = np.empty(3, object)
    for k, value in enumerate(given):
        made[k] = value
    return made
"""


@dataclass(frozen=True)
class Kind:
    """A kind of node. In the texts, `{it}` is the node, `{k}` a field and `{x}` its new value."""

    make: str
    get: str = "{it}.f{k}"
    put: str | None = None
    # Whether a field can hold any object, a run-time number included.
    holds_objects: bool = True
    # Whether a change inside a run-time branch or loop must compile. Others may be refused.
    is_merged: bool = True


_ITEM, _KEY = "{it}[{k}]", "{it}['k{k}']"
_PAIRS = "zip(('k0', 'k1', 'k2'), [{}])"
_PACKED = {"get": "int({it}[{k}])", "put": _ITEM + " = {x}"}
_PACKED |= {"holds_objects": False, "is_merged": False}

KINDS = [
    Kind("[{}]", _ITEM),
    Kind("[{}] + [0] * 70", _ITEM),
    Kind("([{}], 'text')", "{it}[0][{k}]"),
    Kind(f"dict({_PAIRS})", _KEY),
    Kind(f"dict({_PAIRS}) | dict.fromkeys(range(70), 0)", _KEY),
    Kind(f"collections.OrderedDict({_PAIRS})", _KEY),
    Kind(f"collections.defaultdict(int, {_PAIRS})", _KEY),
    Kind(f"collections.UserDict({_PAIRS})", _KEY),
    Kind(f"collections.ChainMap(dict({_PAIRS}))", _KEY),
    Kind("collections.UserList([{}])", _ITEM),
    Kind("collections.deque([{}])", _ITEM),
    Kind("types.MappingProxyType(dict(k=[{}]))", "{it}['k'][{k}]"),
    Kind("dict(k=[{}]).values()", "list({it})[0][{k}]"),
    Kind("dict.fromkeys([fill(Plain(), {})])", "list({it})[0].f{k}"),
    Kind("frozenset([fill(Plain(), {})])", "list({it})[0].f{k}"),
    Kind("slice([{}])", "{it}.stop[{k}]"),
    *(
        Kind(f"fill({made}, {{}})")
        for made in [
            *("Plain()", "Slotted()", "Typed()", "Renamed()", "List()", "Dict()", "Tuple([1])"),
            *("Set()", "Text()", "types.SimpleNamespace()", "argparse.Namespace()", "KeyError()"),
            *("threading.local()", "threading.Event()", "lambda: 0", "type('Class', (), dict())"),
            *("enum.Enum('Mode', 'A B').A", "functools.partial(int)"),
        ]
    ),
    Kind("fill(Plain(), {})", "{it}.get({k})", "{it}.put({k}, {x})"),
    Kind("fill(Plain(), {})", "vars({it})['f{k}']"),
    Kind("fill(Plain(), {}).get", "{it}({k})", "{it}.__self__.put({k}, {x})"),
    Kind("fill(type('Class', (), dict()), {})()", "type({it}).f{k}"),
    Kind("Frozen({})", put="object.__setattr__({it}, 'f{k}', {x})"),
    *(Kind(f"{name}({{}})") for name in ("Made", "Forwarding", "Properties", "module")),
    Kind("module({})", "{it}.get{k}()", "{it}.put{k}({x})"),
    Kind("closure({})", "{it}({k})", "{it}({k}, {x})"),
    Kind("functools.partial(closure({}))", "{it}({k})", "{it}({k}, {x})"),
    Kind("[{}].__iter__", "list({it}())[{k}]", "{it}.__self__[{k}] = {x}"),
    Kind("defaults({})", "{it}()[{k}]"),
    Kind("singleton({})", "{it}()[{k}]"),
    Kind("weak({})", "{it}().f{k}"),
    Kind("generator({})", "next({it})[{k}]", is_merged=False),
    Kind("variables({})", "{it}[{k}].get()", "{it}[{k}].set({x})", is_merged=False),
    Kind("objects({})", _ITEM, is_merged=False),
    Kind("np.array([{}])", **_PACKED),
    Kind("np.array([{}] * 400)[:3]", **_PACKED),
    Kind("array.array('i', [{}])", **_PACKED),
    Kind("bytearray([{}])", **_PACKED),
    Kind("memoryview(bytearray([{}]))", **_PACKED),
    Kind("(ctypes.c_int * 3)({})", **_PACKED),
]


@dataclass(frozen=True)
class Node:
    """A node's kind, and for each field its node, or None for an integer. Equal nodes can stand
    for each other."""

    kind: Kind
    fields: tuple["Node | None", ...]

    def fresh(self, number):
        """An expression that makes such a node, whose integers are expressions from `number()`."""
        plain = number if self.kind.holds_objects else lambda: "1"
        return self.kind.make.format(
            ", ".join(it.fresh(number) if it else plain() for it in self.fields)
        )


@dataclass(frozen=True)
class Place:
    """A field of the node that the expression `holder` gives. It holds `node`, or an integer."""

    holder: str
    index: int
    # The kinds of the nodes from the root to the holder.
    kinds: tuple[Kind, ...]
    node: Node | None

    @property
    def read(self):
        """The expression for its value."""
        return self.kinds[-1].get.format(it=self.holder, k=self.index)

    def write(self, value):
        """The statement that gives it the value of an expression. Integers fit from 0 to 255."""
        kind = self.kinds[-1]
        return (kind.put or kind.get + " = {x}").format(it=self.holder, k=self.index, x=value)


class Graph:
    """`source` defines `build()`, which makes the graph anew. `numbers` and `links` are the places
    under the variable `root` that hold integers and nodes."""

    def __init__(self, random, kinds=KINDS, depth=2):
        self._random, self._kinds, self._lines, self._made = random, kinds, [], []
        name, root = self._node(depth)
        lines = "".join(f"    {line}\n" for line in [*self._lines, f"return {name}"])
        self.source = (
            f"MODULE_NAME = {random.choice(MODULE_NAMES)!r}{PROLOGUE}\ndef build():\n{lines}"
        )
        places = list(_places("root", root, ()))
        self.numbers = [it for it in places if not it.node]
        self.links = [it for it in places if it.node]

    def _integer(self):
        return str(self._random.randrange(10))

    def _node(self, depth):
        """The variable of `build` that holds a node, and that node."""
        random = self._random
        earlier = [it[1:] for it in self._made if it[0] <= depth]
        if earlier and random.random() < 0.35:
            name, node = random.choice(earlier)
            if random.random() < 0.5:
                return name, node
            made = node.fresh(self._integer)
        else:
            kind = random.choice(self._kinds)
            has_node = [
                k and depth and kind.holds_objects and random.random() < 0.8 for k in range(3)
            ]
            fields = [self._node(depth - 1) if it else (self._integer(), None) for it in has_node]
            node = Node(kind, tuple(it[1] for it in fields))
            made = kind.make.format(", ".join(it[0] for it in fields))
        name = f"node{len(self._made)}"
        self._lines.append(f"{name} = {made}")
        self._made.append((depth, name, node))
        return name, node


def _places(holder, node, kinds):
    for index, field in enumerate(node.fields):
        place = Place(holder, index, (*kinds, node.kind), field)
        yield place
        if field:
            yield from _places(place.read, field, place.kinds)


def load(source, filename, module_name="program"):
    """Runs a text as a module whose functions have source, and gives its variables."""
    linecache.cache[filename] = (1, None, source.splitlines(True), filename)
    scope = {"__name__": module_name}
    exec(compile(source, filename, "exec"), scope)
    return scope
