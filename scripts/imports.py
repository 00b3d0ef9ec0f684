"""Checks the library's import graph. docs/architecture.md has the rules.

A file imports whatever it names through `crate::`, `super::` or a child module, and the edge goes to the file that
defines the name. Declaring a module, re-exporting a name, comments and unit tests make no edge.
"""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Each folder may use those before it.
CORE = ["base", "observe", "transport", "bridge", "rank", "collective", "remote", "runtime"]
ACTORS = ["geometry", "kernel", "device", "exchange", "io", "grid", "particles", "solvers", "multicast", "array"]
ACTORS += ["entities", "tasks", "checkpoint"]
LAYERS = [f"src/{name}" for name in CORE] + [f"actors/{name}" for name in ACTORS]
# Only the file that chooses a back end may name one from outside.
BACK_ENDS = ["actors/device/backend/cuda", "actors/device/backend/host"]
CHOOSER = Path("actors/device/backend/choice.rs")

Module = tuple[str, ...]

NOT_CODE = re.compile(r'//[^\n]*|r#".*?"#|\br"[^"]*"|"(?:\\.|[^"\\])*"|\'(?:\\.|[^\'\\])\'', re.DOTALL)
UNIT_TESTS = re.compile(r"^#\[cfg\(test\)\]\nmod tests \{.*", re.DOTALL | re.MULTILINE)
USE = re.compile(r"^\s*(pub(?:\([^)]*\))? )?use ([^;]+);", re.MULTILINE)
PATH = re.compile(r"(?<![$\w:])(?:crate|super)(?:::\w+)+")


def module_of(file: Path) -> Module:
    parts = file.with_suffix("").parts
    return tuple(part for part in parts if part not in ("src", "mod", "lib"))


def expand(tree: str) -> Iterator[Module]:
    """Gives the paths of a `use` tree."""
    prefix: list[Module] = [()]
    path: Module = ()
    for token in re.findall(r"\w+|[{},*]", re.sub(r" as \w+", "", tree)) + [","]:
        if token == "{":
            prefix.append(prefix[-1] + path)
            path = ()
        elif token in ",}":
            if path:
                yield prefix[-1] + path
            path = ()
            if token == "}":
                prefix.pop()
        else:
            path += (token,)


class Crate:
    def __init__(self) -> None:
        sources = [*Path("src").rglob("*.rs"), *Path("actors").rglob("*.rs")]
        self.files = {module_of(file): file for file in sources if "bin" not in file.parts and file.stem != "tests"}
        self.named: dict[Module, list[Module]] = {}
        self.imported: dict[Module, dict[str, Module]] = {}
        for module, file in self.files.items():
            code = NOT_CODE.sub("", UNIT_TESTS.sub("", file.read_text()))
            uses = [(bool(public), path) for public, tree in USE.findall(code) for path in expand(tree)]
            inline = [tuple(path.split("::")) for path in PATH.findall(USE.sub("", code))]
            self.named[module] = [path for is_public, path in uses if not is_public] + inline
            self.imported[module] = {path[-1]: path for _, path in uses if len(path) > 1 and path[-1] != "self"}

    def resolve(self, module: Module, path: Module) -> Module | None:
        """Gives the module that defines what `path` names in `module`, or None if that is in another crate."""
        if path[0] not in ("crate", "super", "self") and (*module, path[0]) not in self.files:
            return None
        for rest, name in zip(range(len(path) - 1, -1, -1), path):
            if name == "crate":
                module = ()
            elif name == "super":
                module = module[:-1]
            elif (*module, name) in self.files and (rest or name not in self.imported[module]):
                module = (*module, name)
            elif name != "self":
                source = self.imported[module].get(name)
                return self.resolve(module, source) if source and source != path else module
        return module

    def graph(self) -> dict[Path, set[Path]]:
        edges = {}
        for module, paths in self.named.items():
            targets = {self.resolve(module, path) for path in paths} - {module, ()}
            edges[self.files[module]] = {self.files[target] for target in targets if target is not None}
        return edges


def layer_of(file: Path) -> int:
    return next((number for number, folder in enumerate(LAYERS) if file.is_relative_to(folder)), len(LAYERS))


def faults(graph: dict[Path, set[Path]]) -> Iterator[str]:
    for file, targets in sorted(graph.items()):
        if layer_of(file) == len(LAYERS) and str(file) not in ("src/lib.rs", "src/prelude.rs", "actors/mod.rs"):
            yield f"{file} is in no layer"
        for target in sorted(targets):
            if layer_of(target) > layer_of(file):
                yield f"{file} uses {target}, which is in a later layer"
            for back_end in BACK_ENDS:
                if target.is_relative_to(back_end) and not file.is_relative_to(back_end) and file != CHOOSER:
                    yield f"{file} uses {target}, and may use only the trait `Backend`"
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            yield "these files use each other: " + " -> ".join(map(str, cycle))
            graph[cycle[0]].remove(cycle[1])


if __name__ == "__main__":
    sys.exit("\n".join(faults(Crate().graph())) or None)
