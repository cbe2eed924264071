"""Random graphs of objects, changed in run-time branches and loops, against plain Python.

A program gives Python's result or is refused. One that only assigns numbers to fields that can hold
them must compile. `FERROCUTE_TEST_GRAPHS` sets how many programs are tried, and
`FERROCUTE_TEST_FIRST_GRAPH` the first seed.
"""

import os
import random

import pytest
from flow_support import on_device, on_host
from object_graphs import KINDS, MODULE_NAMES, Graph, load

import ferrocute

CASES = [(a, b) for a in (0, 1, 2, 3) for b in (0, 1, 4)]
FIRST = int(os.environ.get("FERROCUTE_TEST_FIRST_GRAPH", 0))
SEEDS = range(FIRST, FIRST + int(os.environ.get("FERROCUTE_TEST_GRAPHS", 60)))


class Writer:
    """Writes `program(a, b)`. Unless it is `plain`, that may also do what cannot be compiled.

    One that `relinks` is short, so that it often compiles, and mostly moves nodes between places.
    """

    def __init__(self, seed, relinks):
        self.random, self.relinks = random.Random(seed), relinks
        self.is_plain = seed % 3 == 0 and not relinks
        kinds = [it for it in KINDS if it.is_merged or seed % 3 == 1]
        # With few kinds, many nodes can stand for each other.
        kinds = self.random.sample(kinds, 1 if relinks else self.random.choice([1, 2, 3, 8]))
        self.graph = Graph(self.random, kinds)
        self.lines, self.helpers, self.counters, self.aliases = [], [], [], []
        self.in_helper = False

    def pick(self, *options):
        option = self.random.choice(options)
        return option() if callable(option) else option

    def place(self, places):
        """One of some places, and a function that may spell its texts through another variable."""
        place = self.random.choice(places)
        known = [it for it in self.aliases if it[1].read in place.holder and not self.in_helper]
        if not known or self.random.random() < 0.3:
            return place, str
        name, link = self.random.choice(known)
        return place, lambda text: text.replace(link.read, name, 1)

    def read(self):
        place, spell = self.place(self.graph.numbers)
        return spell(place.read)

    def integer(self):
        simple = ["a", "b", str(self.random.randrange(9)), self.read, self.read, *self.counters]
        return self.pick(
            lambda: self.pick(*simple),
            lambda: f"({self.pick(*simple)} * 3 + {self.pick(*simple)} + 1) % 11",
            lambda: f"({self.read()} if {self.pick('a', 'b')} > 1 else {self.pick(*simple)})",
        )

    def twins(self):
        """Two places whose nodes can stand for each other."""
        one = self.random.choice(self.graph.links)
        return one, self.random.choice([it for it in self.graph.links if it.node == one.node])

    def truth(self):
        if not self.is_plain and self.graph.links and self.random.random() < 0.15:
            one, other = self.twins()
            return f"{one.read} {self.pick('is', 'is not')} {other.read}"
        left = self.pick("a", "b", self.integer)
        return f"{left} {self.pick('<', '>', '!=')} {self.pick('1', '2', self.integer)}"

    def change(self):
        share = 0.45 if self.relinks else 0.75
        if self.is_plain or not self.graph.links or self.random.random() < share:
            place, spell = self.place(self.graph.numbers)
            is_static = not place.kinds[-1].holds_objects
            return spell(place.write("@")).replace("@", "5" if is_static else self.integer())
        one, other = self.twins()
        fresh = one.node.fresh(lambda: self.pick("a", "b", "3"))
        return self.pick(
            one.write(fresh),
            one.write(other.read),
            one.write(f"({other.read} if {self.pick('a', 'b')} > 1 else {fresh})"),
            f"kept = {one.read}; {one.write(other.read)}; {other.write('kept')}",
        )

    def helper(self):
        """A call of a new function with control flow of its own."""
        outer = self.lines, self.counters
        self.lines, self.counters, self.in_helper = [], [], True
        self.block("    ", 1, False)
        name = f"helper{len(self.helpers)}"
        self.helpers.append("\n".join(["@jit", f"def {name}(root, a, b):", *self.lines]))
        (self.lines, self.counters), self.in_helper = outer, False
        return f"{name}(root, b, a)"

    def block(self, indent, depth, is_in_loop):
        for _ in range(self.random.randint(1, 3)):
            self.statement(indent, depth, is_in_loop)

    def statement(self, indent, depth, is_in_loop):
        def add(line):
            self.lines.append(indent + line)

        inner, counter = indent + "    ", f"i{len(self.lines)}"
        kind = self.pick("=", "=", "call", "exit", *["if", "if", "for", "while"] * bool(depth))
        exits = ["break", "continue"] * is_in_loop + ["return"] * self.in_helper
        if kind == "call" and not self.in_helper:
            add(self.helper())
        elif kind == "exit" and exits:
            add(f"if {self.truth()}:")
            add(f"    {self.pick(*exits)}")
        elif kind == "if":
            add(f"if {self.truth()}:")
            self.block(inner, depth - 1, is_in_loop)
            if self.random.random() < 0.5:
                add("else:")
                self.block(inner, depth - 1, is_in_loop)
        elif kind in ("for", "while"):
            if kind == "for":
                add(f"for {counter} in {self.pick('range(a)', 'range(b % 3)', '(0, 2)')}:")
            else:
                add(f"{counter} = 0")
                add(f"while {counter} < {self.pick('a', '2')}:")
                add(f"    {counter} += 1")
            self.counters.append(counter)
            self.block(inner, depth - 1, True)
            self.counters.pop()
        else:
            add(self.change())

    def program(self):
        self.lines += ["def program(a, b):", "    root = build()"]
        count = self.random.randrange(2) if self.relinks else 2
        for link in self.random.sample(self.graph.links, min(count, len(self.graph.links))):
            self.aliases.append((f"alias{len(self.aliases)}", link))
            self.lines.append(f"    {self.aliases[-1][0]} = {link.read}")
        for depth in (2, 0) if self.relinks else (3, 2):
            self.block("    ", depth, False)
        reads = [it.read for it in self.graph.numbers] + [self.read() for _ in range(4)]
        self.lines.append(
            "    return " + " + ".join(f"{k**3} * {it}" for k, it in enumerate(reads, 1))
        )
        return "\n".join([self.graph.source, *self.helpers, *self.lines, ""])


def try_program(seed, relinks=False):
    """Asserts what the module promises of one program, and tells whether that compiled."""
    writer = Writer(seed, relinks)
    source, name = writer.program(), MODULE_NAMES[seed % len(MODULE_NAMES)]
    print(source[source.index("def build") :])
    plain = load(f"jit = lambda it: it\n{source}", f"<plain graph {seed}>", name)["program"]
    traced = load(f"from ferrocute.cute import jit\n{source}", f"<graph {seed}>", name)["program"]
    expected = [float(plain(*case)) for case in CASES]
    try:
        results = (on_host if seed % 4 else on_device)(traced, CASES)
    except (ferrocute.CompileError, NameError) as error:
        assert not writer.is_plain and f"<graph {seed}>:" in str(error)
        return False
    assert results == expected
    return True


@pytest.mark.parametrize("relinks", [False, True])
@pytest.mark.parametrize("start", SEEDS[::20])
def test_random_programs(start, relinks):
    compiled = [try_program(seed, relinks) for seed in range(start, min(start + 20, SEEDS.stop))]
    assert sum(compiled) >= len(compiled) // 3


@pytest.mark.parametrize(
    "program", [5000465, 5002307, 5005477, 5010083, 5010193, 5016667, 5016826, 5017801]
)
def test_a_loop_that_makes_two_references_share_an_object(program):
    assert not try_program(program)


@pytest.mark.parametrize("program", [5001936, 5003324])
def test_a_wrong_guess_of_what_a_loop_carries_is_taken_back(program):
    assert try_program(program)
