"""Rewrites a function so that it asks a `Frame` about each branch, loop and exit.

Bodies stay in place and keep their lines. With `f` for the frame and `n` for a site's number:

    if c: A                 if f.begin(c, n): A
    else: B                 if f.otherwise(n): B
                            f.end(n)

    for x in xs: A          start(f, n, xs)
                            while f.again(n): x = f.item; A
                            f.end(n)

    a and b                 f.end(n, b if f.both(a, n) else None)

    return x                if f.returns(x): return f.item
    A                       if f.live: A
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from ferrocute._flow import uses
from ferrocute._flow.markers import BREAK, CONTINUE, FRAME, OPERATIONS, RECORDED, RETURN, STATIC

Function = ast.FunctionDef | ast.Lambda

_BUILTINS = frozenset(
    ["all", "any", "bool", "float", "hasattr", "id", "int", "max", "min", "print"]
)
# The functions that get at the variables of their caller.
_REFLECTIVE = frozenset(["eval", "exec", "locals"])
_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_COMPARISONS: dict[type, str] = {
    ast.In: "contains",
    ast.NotIn: "contains",
    ast.Is: "identical",
    ast.IsNot: "identical",
}
_LOAD, _STORE = ast.Load(), ast.Store()
# Python nests at most 20 loops and handlers, so only the outer loops catch exceptions.
_MAX_BLOCKS, _MAX_RETRIED_DEPTH = 20, 4
_BLOCKS: dict[type, int] = {ast.For: 1, ast.While: 1, ast.Try: 3}


def rewrite(function: Function, owner: str | None) -> bool:
    """Changes a function of the class `owner` in place, and tells whether there was a need."""
    rewriter = _Rewriter(owner)
    rewriter.function(function)
    return rewriter.has_changed


def _piece(part: Any) -> Any:
    """A part of an f-string as its text, or as the pair of its value and its format options."""
    at = _At(part)
    if type(part) is not ast.FormattedValue or part.conversion != -1:
        return at.node(ast.JoinedStr, [part])
    return at.node(ast.Tuple, [part.value, part.format_spec or at.value("")], _LOAD)


class _At:
    """Makes nodes at the place of one of the user's."""

    def __init__(self, node: Any) -> None:
        line, start = node.lineno, node.col_offset
        end = node.end_col_offset if node.end_lineno == line else start
        self.place = {
            "lineno": line,
            "end_lineno": line,
            "col_offset": start,
            "end_col_offset": end,
        }

    def node(self, kind: Any, *fields: Any) -> Any:
        return kind(*fields, **self.place)

    def get(self, name: str, holder: str = FRAME) -> Any:
        return ast.Attribute(ast.Name(holder, _LOAD, **self.place), name, _LOAD, **self.place)

    def value(self, it: Any) -> Any:
        return it if isinstance(it, ast.AST) else ast.Constant(it, **self.place)

    def call(self, name: str, *arguments: Any, holder: str = FRAME) -> Any:
        return ast.Call(self.get(name, holder), [*map(self.value, arguments)], [], **self.place)

    def operation(self, name: str, *arguments: Any) -> Any:
        return self.call(name, *arguments, holder=OPERATIONS)

    def do(self, name: str, *arguments: Any) -> Any:
        return self.node(ast.Expr, self.call(name, *arguments))

    def when(self, test: Any, *body: Any) -> Any:
        return self.node(ast.If, test, list(body), [])

    def choose(self, test: Any, value: Any) -> Any:
        return self.node(ast.IfExp, test, value, self.value(None))

    def names(self, names: Any) -> Any:
        return self.node(ast.Tuple, [self.node(ast.Name, name, _LOAD) for name in names], _LOAD)

    def holder(self, names: Any) -> Any:
        """A function through which the engine gets at these variables."""
        return self.node(
            ast.Lambda, ast.arguments([], [], None, [], [], None, []), self.names(names)
        )


def _calls(node: ast.expr, name: str) -> bool:
    """Whether an expression is a call of a function or method with this name."""
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "attr", getattr(function, "id", None)) == name


def _is_static(test: ast.expr) -> bool:
    return _calls(test, "const_expr")


def _may_write(statement: Any) -> bool:
    """Whether a statement is there to change an object: a call, or a store to a part of one."""
    if type(statement) is ast.Expr:
        return type(statement.value) is ast.Call
    targets = getattr(statement, "targets", None) or [getattr(statement, "target", None)]
    is_store = isinstance(statement, (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Delete))
    return is_store and any(type(it) is not ast.Name for it in targets)


def _yields(node: ast.AST) -> bool:
    """Whether code makes its function a generator. That is left to Python, since its caller would
    run inside its branches and loops."""
    if isinstance(node, (ast.FunctionDef, ast.Lambda)):
        return False
    is_yield = isinstance(node, (ast.Yield, ast.YieldFrom))
    return is_yield or any(map(_yields, ast.iter_child_nodes(node)))


def _blocks(node: Any) -> int:
    """How many of Python's loops and handlers nest in a statement, at most."""
    own = len(node.items) if type(node) is ast.With else _BLOCKS.get(type(node), 0)
    fields = ("body", "orelse", "handlers", "finalbody", "cases")
    return own + max((_blocks(it) for name in fields for it in getattr(node, name, ())), default=0)


class _Rewriter:
    """Rewrites one function. Those inside it get their own."""

    def __init__(self, owner: str | None) -> None:
        self.owner = (owner or "").lstrip("_")
        self.has_changed = False
        # The `Site`s of the engine's `Frame`. The first is the function itself.
        self.sites: list[Any] = [None]
        # What has been passed so far: each use of a name, each assignment and each kind of exit.
        self.uses: list[uses.Use] = []
        self.stores: list[str] = []
        self.exits: list[int] = []
        # What is around the code: branches and loops, loops alone, lambdas and comprehensions, and
        # the kinds of exit that would leave a `with` or skip a `finally`.
        self.depth = self.loops = self.scopes = self.guarded = 0
        self.has_returned = False
        # How many levels of loops have room for a handler.
        self.retried_depth = 0
        # Whether the code is the operand of `const_expr`, in which nothing branches at run time.
        self.is_static = False
        self.parameters: list[str] = []
        self.declarations: list[ast.Global | ast.Nonlocal] = []

    def function(self, node: Function) -> None:
        at, signature = _At(node), node.args
        given = [*signature.posonlyargs, *signature.args, *signature.kwonlyargs]
        given += filter(None, [signature.vararg, signature.kwarg])
        parameters = self.parameters = [parameter.arg for parameter in given]
        if isinstance(node, ast.Lambda):
            node.body = self.visit(node.body)
        else:
            self.retried_depth = min(_MAX_RETRIED_DEPTH, _MAX_BLOCKS - _blocks(node))
            node.body = self.block(node.body)
            # A docstring stays first, and a declaration comes before any use of its names.
            start = int(ast.get_docstring(node, clean=False) is not None)
            node.body[start:start] = self.declarations
        if len(self.sites) == 1:
            return
        self.has_changed = True
        names = self.names_since(0)
        self.sites[0] = (0, 0, self.mangled(self.uses), self.mangled(parameters), None, ())
        for number, site in enumerate(self.sites):
            if not _REFLECTIVE.isdisjoint(site[2]):
                self.sites[number] = (*site[:2], self.mangled(names), *site[3:])
        frame = at.operation("Frame", at.holder(names), tuple(self.sites), at.names(parameters))
        target = at.node(ast.Name, FRAME, _STORE)
        if isinstance(node, ast.Lambda):
            node.body = at.node(
                ast.BoolOp, ast.And(), [at.node(ast.NamedExpr, target, frame), node.body]
            )
            return
        node.body.insert(start + len(self.declarations), at.node(ast.Assign, [target], frame))
        if self.has_returned:
            node.body.append(at.node(ast.Return, at.call("finish")))

    def mangle(self, name: str) -> str:
        """A name as Python spells it inside a class."""
        return f"_{self.owner}{name}" if name[:2] == "__" != name[-2:] and self.owner else name

    def mangled(self, used: Any) -> tuple[Any, ...]:
        """Names or uses, once each, as Python spells them inside a class."""
        return tuple(
            self.mangle(it)
            if isinstance(it, str)
            else (self.mangle(it[0]), tuple(map(self.mangle, it[1])), *it[2:])
            for it in dict.fromkeys(used)
        )

    def names_since(self, start: int) -> list[str]:
        names = dict.fromkeys(map(uses.name_of, self.uses[start:]))
        return [name for name in names if name.isidentifier()]

    def mark(self) -> tuple[int, int, int]:
        return len(self.uses), len(self.stores), len(self.exits)

    def exits_since(self, start: int) -> int:
        return sum(set(self.exits[start:]))

    def site(
        self, mark: tuple[int, ...], flags: int = 0, counter: str | None = None, targets: int = 0
    ) -> int:
        """Adds the site of the code since a mark. Its first `targets` stores are a `for`'s."""
        used, stores = self.mangled(self.uses[mark[0] :]), self.stores[mark[1] :]
        assigned, within = self.mangled(stores), self.mangled(stores[targets:])
        self.sites.append((self.exits_since(mark[2]), flags, used, assigned, counter, within))
        return len(self.sites) - 1

    def visit(self, node: Any) -> Any:
        kind = type(node)
        if kind is ast.Name:
            self.uses.append(node.id)
            if type(node.ctx) is not ast.Load:
                self.stores.append(node.id)
            elif node.id == "super":
                self.uses += self.parameters[:1]
            return node
        if kind is ast.Constant:
            return node
        visitors = _STATIC_VISITORS if self.is_static else _VISITORS
        return visitors.get(kind, _Rewriter.children)(self, node)

    def children(self, node: Any) -> Any:
        for field in node._fields:
            value = getattr(node, field, None)
            if type(value) is list:
                if value and isinstance(value[0], ast.stmt):
                    setattr(node, field, self.block(value))
                else:
                    value[:] = [self.visit(it) if isinstance(it, ast.AST) else it for it in value]
            elif isinstance(value, ast.AST):
                if value._fields:
                    setattr(node, field, self.visit(value))
            elif field in ("name", "asname", "rest") and value:
                self.bind(value.partition(".")[0])
        return node

    def bind(self, name: str) -> None:
        self.visit(ast.Name(name, _STORE))

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        """Statements, of which those after a possible exit run only if the frame is live."""
        result: list[ast.stmt] = []
        rest, exits = result, len(self.exits)
        for statement in statements:
            if len(self.exits) > exits:
                at, exits = _At(statement), len(self.exits)
                result.append(guard := at.when(at.get("live")))
                rest = guard.body
            may_write, made = _may_write(statement), self.visit(statement)
            rest += made if type(made) is list else [made]
            if may_write:
                at, self.has_changed = _At(statement), True
                rest.append(at.node(ast.Expr, at.operation("check_frozen")))
        return result

    def nested(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        self.depth += 1
        statements = self.block(statements)
        self.depth -= 1
        return statements

    def test(self, node: ast.expr) -> Any:
        """An expression of which only the truth matters."""
        if _is_static(node):
            self.is_static = True
            node = self.visit(node)
            self.is_static = False
            return node
        return self.visit_BoolOp(node, True) if isinstance(node, ast.BoolOp) else self.visit(node)

    def untouched(self, node: Any) -> Any:
        for inner in ast.walk(node):
            if type(inner) is ast.Name:
                self.visit(inner)
            elif isinstance(inner, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
                self.bind(inner.name)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        base, attributes = uses.split(node)
        if type(base) is not ast.Name:
            node.value = self.visit(node.value)
        elif base.id != OPERATIONS:
            self.uses.append((base.id, attributes, type(node.ctx) is not ast.Load, ()))
        return self.checking_dict(node) if "__dict__" in attributes else node

    def checking_dict(self, node: Any) -> Any:
        """A chain of attributes, in which each `__dict__` that is read is checked as `vars` is."""
        if type(node) is not ast.Attribute:
            return node
        node.value = self.checking_dict(node.value)
        if node.attr != "__dict__" or type(node.ctx) is not ast.Load:
            return node
        self.has_changed = True
        return _At(node).operation("attributes", node)

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        steps = [node]
        while type(inner := steps[0].value) is ast.Subscript:
            steps.insert(0, inner)
        base, attributes = uses.split(steps[0].value)
        indices = tuple(uses.index_of(it.slice) for it in steps)
        is_known = all(indices) and not self.scopes and type(node.ctx) is not ast.Del
        if type(base) is not ast.Name or not is_known:
            return self.children(node)
        self.uses.append((base.id, attributes, False, indices))
        for step in steps:
            step.slice = self.visit(step.slice)
        return node

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> Any:
        self.uses += uses.imports(node)
        return self.children(node)

    def visit_MatchSingleton(self, node: ast.MatchSingleton) -> Any:
        if node.value is None:
            return node
        at, self.has_changed = _At(node), True
        return at.node(ast.MatchClass, at.get(f"Matches{node.value}", OPERATIONS), [], [], [])

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        if any(map(_yields, node.body)):
            return self.untouched(node)
        node.decorator_list = [self.visit(it) for it in node.decorator_list]
        self.children(node.args)
        inner = _Rewriter(self.owner)
        inner.function(node)
        self.has_changed |= inner.has_changed
        self.uses += map(uses.without_index, inner.uses)
        self.stores += [name for it in inner.declarations for name in it.names]
        self.bind(node.name)
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> Any:
        self.untouched(node)
        for member in node.body:
            if isinstance(member, ast.FunctionDef) and not any(map(_yields, member.body)):
                self.has_changed |= rewrite(member, node.name)
        return node

    def visit_Global(self, node: ast.Global | ast.Nonlocal) -> Any:
        self.declarations.append(node)
        return _At(node).node(ast.Pass)

    def visit_If(self, node: ast.If) -> Any:
        at, is_static = _At(node.test), _is_static(node.test)
        node.test = self.test(node.test)
        if is_static:
            node.body, node.orelse = self.block(node.body), self.block(node.orelse)
            return node
        mark = self.mark()
        body, orelse = self.nested(node.body), self.nested(node.orelse)
        site = self.site(mark)
        for arm in (body, orelse):
            if arm and isinstance(arm[-1], ast.Raise):
                arm.insert(-1, _At(arm[-1]).do("check_raise"))
        return [at.when(at.call("begin", node.test, site), *body), *self.ending(at, site, orelse)]

    def ending(self, at: _At, site: int, orelse: list[ast.stmt]) -> list[ast.stmt]:
        otherwise = [at.when(at.call("otherwise", site), *orelse)] if orelse else []
        return [*otherwise, at.do("end", site)]

    def visit_For(self, node: ast.For | ast.While) -> Any:
        at = _At(node.iter if isinstance(node, ast.For) else node.test)
        flags, counter = 0, None
        if isinstance(node, ast.For):
            iterable = self.visit(node.iter)
            if isinstance(iterable, ast.Call) and getattr(iterable.func, "id", None) == "range":
                iterable.func = at.operation("builtin", iterable.func)
            mark = self.mark()
            head = self.visit(node.target)
            counter = self.mangled([head.id])[0] if isinstance(head, ast.Name) else None
        else:
            flags = STATIC * _is_static(node.test) | RECORDED * isinstance(node.test, ast.Constant)
            mark = self.mark()
            head = self.test(node.test)

        targets = len(self.stores) - mark[1]
        guarded, self.guarded = self.guarded, self.guarded & RETURN
        self.loops += 1
        body = self.nested(node.body)
        self.loops -= 1
        self.guarded, exits = guarded, self.exits_since(mark[2])
        self.exits[mark[2] :] = [RETURN] * bool(exits & RETURN)
        orelse = self.nested(node.orelse)
        site = self.site(mark, flags | exits & (BREAK | CONTINUE), counter, targets)

        if isinstance(node, ast.For):
            begin = at.node(
                ast.Expr, at.operation("start", at.node(ast.Name, FRAME, _LOAD), site, iterable)
            )
            body.insert(0, at.node(ast.Assign, [head], at.get("item")))
        else:
            begin, body = at.do("repeat", site), [at.when(at.call("test", site, head), *body)]
        if self.loops < self.retried_depth:
            gives_up = at.node(ast.UnaryOp, ast.Not(), at.call("retries", site))
            kind = at.get("Failure", OPERATIONS)
            handler = at.node(
                ast.ExceptHandler, kind, None, [at.when(gives_up, at.node(ast.Raise))]
            )
            body = [at.node(ast.Try, body, [handler], [], [])]
        loop = at.node(ast.While, at.call("again", site), body, [])
        return [begin, loop, *self.ending(at, site, orelse)]

    def visit_Break(self, node: ast.Break | ast.Continue) -> Any:
        at, kind = _At(node), BREAK if isinstance(node, ast.Break) else CONTINUE
        self.exits.append(kind)
        return at.when(at.call("jump", kind, bool(self.guarded & kind)), at.node(ast.Continue))

    def visit_Return(self, node: ast.Return) -> Any:
        self.children(node)
        if not self.depth and not self.has_returned:
            return node
        at, self.has_returned = _At(node), True
        self.exits.append(RETURN)
        test = at.call("returns", node.value, bool(self.guarded & RETURN))
        return at.when(test, at.node(ast.Return, at.get("item")))

    def visit_With(self, node: ast.With | ast.Try) -> Any:
        guarded, exits = self.guarded, len(self.exits)
        if isinstance(node, ast.With):
            item, at = node.items[0], _At(node.items[0].context_expr)
            if node.items[1:]:
                node.items, node.body = [item], [at.node(ast.With, node.items[1:], node.body)]
            item.context_expr = at.operation("electing", item.context_expr)
            node.body = [at.when(at.operation("elected"), *node.body)]
        if isinstance(node, ast.With) or node.finalbody:
            self.guarded = BREAK | CONTINUE | RETURN
        self.children(node)
        self.guarded = guarded
        if isinstance(node, ast.Try) and node.orelse and len(self.exits) > exits:
            at = _At(node.orelse[0])
            node.orelse = [at.when(at.get("live"), *node.orelse)]
        return node

    def visit_Assert(self, node: ast.Assert) -> Any:
        is_text = isinstance(node.msg, ast.Constant)
        message = str(node.msg.value) if is_text else ast.unparse(node.test)  # type: ignore[union-attr]
        test, self.has_changed = self.test(node.test), True
        node.test = _At(node).operation("holds", test, f"assertion failed: {message}")
        node.msg = node.msg and self.visit(node.msg)
        return node

    def visit_Call(self, node: ast.Call) -> Any:
        self.children(node)
        name = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
        if name in ("is_", "is_not") or type(node.func) is ast.Name and name in _BUILTINS:
            node.func, self.has_changed = _At(node.func).operation("builtin", node.func), True
        elif len(node.args) in (1, 2) and not node.keywords and name != "range":
            if ast.Starred not in map(type, node.args):
                node.func, self.has_changed = (
                    _At(node.func).operation("inspection", node.func),
                    True,
                )
        if name == "printf" and node.args and type(text := node.args[0]) is ast.JoinedStr:
            pieces, self.has_changed = map(_piece, text.values), True
            node.args[0] = _At(text).operation("interpolate", *pieces)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if not isinstance(node.op, ast.Not):
            return self.children(node)
        self.has_changed = True
        return _At(node).operation("truth_of", self.test(node.operand), True)

    def visit_Lambda(self, node: Any) -> Any:
        self.scopes += 1
        self.children(node)
        self.scopes -= 1
        return node

    def opening(self, at: _At, mark: tuple[int, ...], method: str, test: Any) -> tuple[int, Any]:
        """The site of an expression's arms, which came since a mark, and the call that opens it."""
        site = self.site(mark)
        needs_scope = self.scopes and self.sites[site][2]
        scope = [at.holder(self.names_since(mark[0]))] if needs_scope else []
        return site, at.call(method, test, site, *scope)

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        at, is_static = _At(node), _is_static(node.test)
        node.test = self.test(node.test)
        mark = self.mark()
        node.body, node.orelse = self.visit(node.body), self.visit(node.orelse)
        if is_static:
            return node
        site, begin = self.opening(at, mark, "begin", node.test)
        otherwise = at.call("otherwise", site, at.choose(begin, node.body))
        return at.call("end", site, at.choose(otherwise, node.orelse))

    def short_circuit(self, at: _At, method: str, left: Any, right: Callable[[], Any]) -> Any:
        mark = self.mark()
        value = right()
        site, begin = self.opening(at, mark, method, left)
        return at.call("end", site, at.choose(begin, value))

    def visit_BoolOp(self, node: ast.BoolOp, is_test: bool = False) -> Any:
        at, method = _At(node), "both" if isinstance(node.op, ast.And) else "either"

        def operand(it: ast.expr) -> Any:
            return at.operation("truth_of", self.test(it)) if is_test else self.visit(it)

        def chain(first: ast.expr, *rest: ast.expr) -> Any:
            left = operand(first)
            return self.short_circuit(at, method, left, lambda: chain(*rest)) if rest else left

        return chain(*node.values)

    def visit_Compare(self, node: ast.Compare) -> Any:
        at = _At(node)

        def chain(left: Any, index: int) -> Any:
            op, right = node.ops[index], self.visit(node.comparators[index])
            is_last = index + 1 == len(node.ops)
            right = right if is_last else at.call("hold", right)
            if name := _COMPARISONS.get(type(op)):
                test, self.has_changed = at.operation(name, left, right), True
                if isinstance(op, (ast.NotIn, ast.IsNot)):
                    test = at.operation("truth_of", test, True)
            else:
                test = ast.copy_location(ast.Compare(left, [op], [right]), node)
            if is_last:
                return test
            return self.short_circuit(at, "both", test, lambda: chain(at.get("item"), index + 1))

        return chain(self.visit(node.left), 0)

    def static_comparison(self, node: ast.Compare) -> Any:
        """A comparison in `const_expr`, where `x is True` asks whether `x` is that constant."""
        self.children(node)
        if [type(op) for op in node.ops] not in ([ast.Is], [ast.IsNot]):
            return node
        at, self.has_changed = _At(node), True
        test = at.operation("same_object", node.left, node.comparators[0])
        return test if type(node.ops[0]) is ast.Is else at.node(ast.UnaryOp, ast.Not(), test)


_VISITORS: dict[type, Callable[[_Rewriter, Any], Any]] = {
    getattr(ast, name[6:]): method
    for name, method in vars(_Rewriter).items()
    if name.startswith("visit_")
}
_VISITORS |= dict.fromkeys(_SCOPES, _Rewriter.visit_Lambda) | {
    ast.AsyncFunctionDef: _Rewriter.untouched,
    ast.Continue: _Rewriter.visit_Break,
    ast.ImportFrom: _Rewriter.visit_Import,
    ast.Nonlocal: _Rewriter.visit_Global,
    ast.Try: _Rewriter.visit_With,
    ast.While: _Rewriter.visit_For,
}
_STATIC_VISITORS: dict[type, Any] = {
    it: _VISITORS[it] for it in (*_SCOPES, ast.Attribute, ast.Subscript)
}
_STATIC_VISITORS[ast.Compare] = _Rewriter.static_comparison
