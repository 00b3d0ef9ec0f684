"""Prints the public API, a line for each promise, from the pages that `cargo doc` has put in the folder named."""

import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

DECLARATION = re.compile(r'<pre class="rust item-decl">(.*?)</pre>', re.DOTALL)
HEADER = re.compile(r'<h([34]) class="code-header">(.*?)</h\1>', re.DOTALL)
# What follows these on a page belongs to other types.
FOREIGN = re.compile(r'<h2 id="deref-methods.*?(?=<h2 id="trait-impl)|<h2 id="blanket-implementations".*', re.DOTALL)
# These come and go with private fields, and with the compiler's version.
INCIDENTAL = re.compile(r"\b(Freeze|RefUnwindSafe|UnwindSafe|UnsafeUnpin|Unpin|StructuralPartialEq) for|!\w+ for")


def text(markup: str) -> str:
    spaced = re.sub(r'<summary.*?</summary>|<div class="where">|ⓘ', " ", markup)
    line = " ".join(html.unescape(re.sub(r"<[^>]*>", "", spaced)).split())
    return line.replace("( ", "(").replace(", )", ")").rstrip(",")


def promises(page: Path) -> Iterator[str]:
    markup = FOREIGN.sub("", page.read_text(encoding="utf-8"))
    yield from map(text, DECLARATION.findall(markup)[:1])
    is_inherent = False
    for level, header in HEADER.findall(markup):
        line = text(header)
        if level == "3":
            is_inherent = " for " not in line and line.startswith("impl")
            if line.startswith("impl") and not INCIDENTAL.search(line):
                yield "  " + line
        elif is_inherent or line.startswith("type ") and " = " in line and not line.startswith("type Output = Value"):
            yield "    " + line


def main(folder: Path) -> None:
    for page in sorted(folder.glob("*.*.html"), key=lambda page: page.name.split(".")[1]):
        for line in promises(page):
            print(line)
    for export in re.findall(r"<code>(pub use .*?)</code>", (folder / "prelude/index.html").read_text("utf-8")):
        print("prelude:", text(export))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
