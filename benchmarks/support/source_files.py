"""Draws seeded samples of source files from the libraries on this machine, and parses them."""

import ast
import random
import re
import shutil
import sysconfig
import warnings
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import tree_sitter
import tree_sitter_bash
import tree_sitter_cpp
import tree_sitter_java
import tree_sitter_javascript
import tree_sitter_python

# A smaller file is mostly its licence, and a larger one would be too much of a sample.
_MIN_BYTES = 2_000
_MAX_BYTES = 30_000
# A file with a longer line is minified or generated.
_MAX_LINE_BYTES = 400
_SITE_PACKAGES = Path(sysconfig.get_path("purelib"))
_SHELL_SHEBANG = re.compile(rb"#! ?/(usr/)?bin/(env )?(ba)?sh\b")
_COMMENT_NODES = {"comment", "line_comment", "block_comment"}
_LITERAL_NODES = {"string_content", "string_fragment", "multiline_string_fragment", "raw_string"}


class Candidate(NamedTuple):
    """A file that may be drawn."""

    library: str
    path: Path | zipfile.Path


class SourceFile(NamedTuple):
    name: str
    source: bytes


class Language(NamedTuple):
    name: str
    grammar: Callable[[], object]
    candidates: Callable[[], Iterator[Candidate]]


def _files_under(root: Path, pattern: str) -> Iterator[Candidate]:
    """List the files that match. Each folder of `root` is a library, and the files beside those are one more."""
    for path in root.rglob(pattern):
        if not path.is_file():
            continue
        folders = path.relative_to(root).parts[:-1]
        yield Candidate(str(root.joinpath(*folders[:1])), path)


def _python_files() -> Iterator[Candidate]:
    for candidate in _files_under(_SITE_PACKAGES, "*.py"):
        # Faker's source is lists of names and addresses, which a gate is right to mask.
        if Path(candidate.library).name != "faker":
            yield candidate


def _javascript_files() -> Iterator[Candidate]:
    """List the modules that npm comes with."""
    npm = shutil.which("npm")
    if npm:
        yield from _files_under(Path(npm).resolve().parents[1] / "node_modules", "*.js")


def _header_files() -> Iterator[Candidate]:
    yield from _files_under(_SITE_PACKAGES / "torch" / "include", "*.h")
    yield from _files_under(Path("/usr/include"), "*.h")


def _java_files() -> Iterator[Candidate]:
    """List the class library of the first JDK that has its source. Each module is a library."""
    archives = sorted(path for path in Path("/usr/lib/jvm").glob("*/lib/src.zip") if path.is_file())
    if not archives:
        return
    root = zipfile.Path(archives[0])
    for name in root.root.namelist():
        if name.endswith(".java"):
            yield Candidate(name.split("/")[0], root / name)


def _shell_files() -> Iterator[Candidate]:
    yield from _files_under(Path("/usr/share/bash-completion"), "*")
    for folder in ("/usr/bin", "/usr/sbin", "/usr/lib/git-core"):
        for path in Path(folder).glob("*"):
            if _is_shell_script(path):
                yield Candidate(folder, path)


def _is_shell_script(path: Path) -> bool:
    if path.is_symlink():
        return False
    try:
        with path.open("rb") as file:
            return bool(_SHELL_SHEBANG.match(file.readline(_MAX_LINE_BYTES)))
    except OSError:
        return False


LANGUAGES = {
    "python": Language("python", tree_sitter_python.language, _python_files),
    "javascript": Language("javascript", tree_sitter_javascript.language, _javascript_files),
    "cpp": Language("cpp", tree_sitter_cpp.language, _header_files),
    "java": Language("java", tree_sitter_java.language, _java_files),
    "shell": Language("shell", tree_sitter_bash.language, _shell_files),
}


def _syntax_tree(language: Language, source: bytes) -> tree_sitter.Tree:
    return tree_sitter.Parser(tree_sitter.Language(language.grammar())).parse(source)


def parses(language: Language, source: bytes) -> bool:
    """Whether the source has no syntax error: for Python by its own parser, and for the others by tree-sitter."""
    if language.name != "python":
        return not _syntax_tree(language, source).root_node.has_error
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(source)
    except (SyntaxError, ValueError):
        return False
    return True


def nodes(language: Language, source: bytes) -> Iterator[tree_sitter.Node]:
    """Yield the named nodes of the syntax tree, in the order of the text."""
    pending = [_syntax_tree(language, source).root_node]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(node.named_children))


def is_comment(node: tree_sitter.Node) -> bool:
    return node.type in _COMMENT_NODES and not node.text.startswith(b"#!")


def is_literal(node: tree_sitter.Node) -> bool:
    """Whether a node is the text of a string literal or a docstring."""
    return node.type in _LITERAL_NODES


def _is_usable(language: Language, source: bytes) -> bool:
    if not _MIN_BYTES <= len(source) <= _MAX_BYTES:
        return False
    if max(map(len, source.split(b"\n"))) > _MAX_LINE_BYTES:
        return False
    try:
        source.decode()
    except UnicodeDecodeError:
        return False
    return parses(language, source)


def draw_sample(language: Language, size: int, seed: int) -> list[SourceFile]:
    """Draw files that parse until they have `size` bytes together, or there are no more.

    Each draw picks a library first, so that the largest libraries do not fill the sample. Odd and even seeds draw from
    different halves of the files.
    """
    libraries = defaultdict(list)
    for library, path in language.candidates():
        if zlib.crc32(path.name.encode()) % 2 == seed % 2:
            libraries[library].append(path)
    for paths in libraries.values():
        paths.sort(key=str)

    rng = random.Random(f"{language.name} {seed}")
    sample = []
    drawn = set()
    while libraries and sum(map(len, drawn)) < size:
        library = rng.choice(sorted(libraries))
        paths = libraries[library]
        path = paths.pop(rng.randrange(len(paths)))
        if not paths:
            del libraries[library]
        source = path.read_bytes()
        if source not in drawn and _is_usable(language, source):
            drawn.add(source)
            sample.append(SourceFile(str(path), source))
    return sample
