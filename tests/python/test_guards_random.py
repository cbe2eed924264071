"""A direct call gives what plain Python gives, however what it reads changes between calls.

`FERROCUTE_TEST_SECONDS=3600` runs further seeds for that long, from `FERROCUTE_TEST_SEED` on.
"""

import itertools
import os
import random
import time

import pytest
from object_graphs import KINDS, Graph, Kind, Node, Place, load

HELPERS = """
import copy, fractions, logging, math, operator, typing
import ferrocute as cutlass
import ferrocute.cute as cute

class Holder:
    pass

class Hiding(list):
    def __iter__(self):
        return iter(())

class Fallback:
    f0 = f1 = f2 = 0

class Cached:
    def __init__(self, *fields):
        self.fields = list(fields)
    @functools.cached_property
    def again(self):
        return self.fields

class Rebuilt:
    def __init__(self, fields=None):
        self.fields = fields or type(self).kept
    @classmethod
    def again(cls):
        return cls()

Triple = collections.namedtuple("Triple", "fields")
Number, Error = type("Number", (int,), {}), type("Error", (Exception,), {})

def members(*given):
    # A function in a class would be bound to the instance through which it is read.
    return [staticmethod(it) if hasattr(type(it), "__get__") else it for it in given]

def bounded(*given):
    made = functools.lru_cache(4)(lambda key: list(given))
    made(1), made(2)
    return made

def tolerant(it, read):
    try:
        return read(it)
    except Exception:
        return 11

def inner_function(*given):
    return cute.make_composed_layout(closure(*given), 0, cute.make_layout(3))

def dispatched(*given):
    made = functools.singledispatch(lambda _: None)
    made.register(int, lambda _, fields=list(given): fields)
    return made
"""

_NUMBERS = {"holds_objects": False, "put": "{it}[{k}] = {x}"}
_FIELD, _ITEM = "{it}.f{k} = {x}", "{it}[{k}]"
OWN_KINDS = [
    *(
        Kind(f"fill({made}, {{}})")
        for made in [
            *("Fallback()", "Number(3)", "cute.jit(lambda: 0)", "cute.kernel(lambda: 0)"),
            *("logging.Logger('log')", "np.zeros(1).view(np.matrix)"),
            *(
                "functools.cache(len)",
                "cute.nvgpu.CopyUniversalOp()",
                "type('Sub', (Plain,), dict())",
            ),
            "cute.make_mma_atom(cute.nvgpu.MmaUniversalOp(cutlass.Float32))",
        ]
    ),
    # In a list, since a class that held it would give what it wraps.
    Kind("[fill(staticmethod(len), {})]", "{it}[0].f{k}"),
    Kind("Hiding([{}])", _ITEM),
    Kind("Cached({})", "{it}.again[{k}]"),
    Kind("Triple([{}])", "{it}.fields[{k}]"),
    Kind("type('Sub', (Rebuilt,), dict(kept=[{}]))([0])", "{it}.again().fields[{k}]"),
    Kind("type('Sub', (fill(type('Base', (), dict()), *members({})),), dict())()"),
    Kind("bounded({})", "{it}(1)[{k}]"),
    Kind("dispatched({})", "{it}(1)[{k}]"),
    Kind("inner_function({})", "{it}.inner({k})", "{it}.inner({k}, {x})"),
    Kind(
        "cute.make_copy_atom(fill(cute.nvgpu.CopyUniversalOp(), {}), cutlass.Int8)", "{it}.op.f{k}"
    ),
    Kind("typing.Annotated[int, [{}]]", "{it}.__metadata__[0][{k}]"),
    Kind("list[fill(type('Class', (), dict()), {})]", "typing.get_args({it})[0].f{k}"),
    Kind("fill(Plain(), {})", "copy.copy({it}).f{k}", _FIELD),
    Kind("fill(Plain(), {})", "operator.attrgetter('F{k}'.lower())({it})", _FIELD),
    Kind("fill(Plain(), {})", "{it}.__getattribute__('F{k}'.lower())", _FIELD),
    Kind("fill(Plain(), {})", "int('{{0.f{k}}}'.format({it}))", _FIELD, holds_objects=False),
    Kind("module({})", "{it}.__dict__['F{k}'.lower()]", _FIELD),
    Kind("module({})", "{it}.get0.__globals__['F{k}'.lower()]", _FIELD),
    Kind("fill(types.SimpleNamespace(), {})", "len(repr({it}))", _FIELD, holds_objects=False),
    Kind("[{}]", "int(repr({it})[1:-1].split(',')[{k}])", **_NUMBERS),
    Kind("np.array([({})], 'i4,i4,i4')[0]", "int({it}[{k}])", **_NUMBERS),
    Kind("np.ma.array([{}])", "int({it}[{k}])", **_NUMBERS),
    Kind("np.array([{}, 0])[:1]", "int({it}.base[{k}])", "{it}.base[{k}] = {x}", False),
    Kind("[{}]", "int({it}[{k}])", "{it}[{k}] = fractions.Fraction({x})", False),
    Kind("[{}]", "int({it}[{k}])", "{it}[{k}] = cutlass.Int32({x})", False),
    Kind("[{}]", "cute.size({it}[{k}])", "{it}[{k}] = cute.make_layout(1 + {x})", False),
]

# How a function comes by the graph: the text that defines `read` and `call`, where `{mark}` is the
# decorator and `{body}` reads `root`; and the statement that puts `new` in the graph's place.
ROUTES = [
    ("{mark}\ndef read():\n    return {body}\ncall = read", ""),
    ("def helper():\n    return {body}\n{mark}\ndef read():\n    return helper()\ncall = read", ""),
    (
        "{mark}\ndef read(root: cutlass.Constexpr):\n    return {body}\ncall = lambda: read(root)",
        "",
    ),
    (
        "def make(root):\n    {mark}\n    def read():\n        return {body}\n    return read\n"
        "call = read = make(root)",
        "getattr(read, '__wrapped__', read).__closure__[0].cell_contents = root",
    ),
    (
        "{mark}\ndef read(inner: cutlass.Constexpr):\n    return inner()\n"
        "call = lambda: read(lambda root=root: {body})",
        "",
    ),
    (
        "class Owner:\n    {mark}\n    def read(self):\n        root = self.root\n"
        "        return {body}\nowner = Owner()\ncall = owner.read",
        "owner.root = root",
    ),
    (
        "config = types.ModuleType('config')\n{mark}\ndef read():\n    root = config.graph\n"
        "    return {body}\ncall = read",
        "config.graph = root",
    ),
    (
        "{mark}\ndef read():\n    root = cute.a_program_s_graph\n    return {body}\ncall = read",
        "cute.a_program_s_graph = root",
    ),
    (
        "@dataclasses.dataclass\nclass Argument:\n    root: cutlass.Constexpr\n{mark}\n"
        "def read(it):\n    root = it.root\n    return {body}\ncall = lambda: read(Argument(root))",
        "",
    ),
]


def changed(random, graph, places):
    """A statement that changes the graph, most often where it is read."""
    number = lambda: str(random.randrange(4))  # noqa: E731
    choice = random.random()
    if choice < 0.1:
        return "root = build()"
    if choice < 0.3 and graph.links:
        link = random.choice(graph.links)
        alike = [it.read for it in graph.links if it.node == link.node]
        return link.write(random.choice([link.node.fresh(number), random.choice(alike)]))
    place = random.choice(places if choice < 0.85 else graph.numbers)
    if random.random() < 0.15 and place.write("0").endswith(f".f{place.index} = 0"):
        return f"del {place.write('0').removesuffix(' = 0')}"
    return place.write(number())


def check_seed(seed):
    source = random.Random(seed)
    kinds = source.sample(KINDS + OWN_KINDS, source.choice([1, 2, 4]))
    graph = Graph(source, kinds + KINDS[:1], source.choice([0, 1, 2]))
    places = source.sample(graph.numbers, source.randint(1, 3))
    is_tolerant = source.random() < 0.3
    reads = [f"tolerant(root, lambda root: {it.read})" if is_tolerant else it.read for it in places]
    body = " + ".join(f"{it} * {200**at}" for at, it in enumerate(reads))
    route, placing = source.choice(ROUTES)
    mark = source.choice(["@cute.jit", "@cute.jit(preprocess=False)"])
    text = f"{graph.source}{HELPERS}\nroot = build()\ndef plain():\n    return {body}\n"
    text += route.format(mark=mark, body=body)
    scope = load(text, f"<guards {seed}>", source.choice(["program", "math", "ferrocute.mine"]))
    history = []
    for _ in range(10):
        exec(placing, scope)
        try:
            expected = scope["plain"]()
        except (AttributeError, KeyError):
            expected = None
        if expected is not None:
            found = [scope["call"]() for _ in range(2)]
            assert found == [expected] * 2, f"seed {seed}, {route}, {body}, after {history}"
        history.append(changed(source, graph, places))
        try:
            exec(history[-1], scope)
        except (AttributeError, KeyError):
            history.pop()


def test_plain_python_reads_and_writes_every_kind_inside_every_other():
    scope = load(Graph(random.Random(0)).source + HELPERS, "<kinds>")
    kinds = KINDS + OWN_KINDS
    for outer, inner in itertools.product([it for it in kinds if it.holds_objects], kinds):
        node = Node(inner, (None,) * 3)
        link = Place("root", 1, (outer,), node)
        number = Place(link.read, 0, (outer, inner), None)
        exec(f"root = {Node(outer, (None, node, None)).fresh(lambda: '1')}", scope)
        for change in ("", link.write(node.fresh(lambda: "2")), number.write("3")):
            exec(change, scope)
            assert isinstance(eval(number.read, scope), int), (outer, inner, change)


@pytest.fixture(autouse=True)
def clean_package():
    import ferrocute.cute as cute

    yield
    vars(cute).pop("a_program_s_graph", None)


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_random_graphs(first):
    for seed in range(first, first + 50):
        check_seed(seed)


@pytest.mark.skipif("FERROCUTE_TEST_SECONDS" not in os.environ, reason="a long run")
def test_random_graphs_for_long():
    end, failures = time.monotonic() + float(os.environ["FERROCUTE_TEST_SECONDS"]), 0
    for seed in itertools.count(int(os.environ.get("FERROCUTE_TEST_SEED", 1000))):
        try:
            check_seed(seed)
        except Exception as error:
            failures += 1
            print(f"seed {seed}: {error!r}"[:900], flush=True)
        if time.monotonic() > end or failures == 100:
            break
    print(f"the last seed was {seed}")
    assert not failures
