"""Puts `#ifndef __CUDACC_RTC__` around a library's host code, as someone porting it would.

It goes by the text alone, and never guards a function that is marked as device code. So a mistake here makes a
header fail that a person could have ported, not the reverse.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

_HOST_LIBRARY = re.compile(
    r"#\s*include\s*[<\"](tvm/|tvm_ffi|dlpack/|torch/|ATen/|c10/|spdlog/|cublas|cudnn|nccl|nvrtc|nvToolsExt|nvtx3/"
    r"|cudaTypedefs|cub/device/|cutlass/util/|cutlass/gemm/device/|cutlass/cluster_launch)"
)
_HOST_CODE = re.compile(
    r"<<<|\b(throw|__host__|tvm|spdlog|stderr|fprintf|getenv|cutlass::device_memory|gemm::device|cub::Device\w+"
    r"|cu(da|blas)?[A-Z]\w*\s*[(<]|cudaError_t|CUresult|k?DL[A-Z][A-Za-z]+|TVM\w+"
    r"|std::(string\w*|to_string|vector|list|deque|queue|\w*(map|set)(?=<)|\w*stream|cout|cerr|clog|\w+_error|exception"
    r"|\w*mutex|lock_guard|\w+_lock|\w*once\w*|thread|\w+_ptr|make_(unique|shared)|function|atomic\w*|chrono|ranges|source_location"
    r"|filesystem|hash|abort|exit|terminate))(?!(?<=\w)\w)"
)
_DEVICE_CODE = re.compile(r"\b(__device__|__global__|CUT(E|LASS)_(HOST_)?(DEVICE|GLOBAL))\b")

_COMMENT_OR_LITERAL = re.compile(
    r"//[^\n]*|/\*.*?\*/|R\"(\w*)\(.*?\)\1\"|\"(\\.|[^\"\\\n])*\"|(?<!\w)'(\\.|[^'\\\n])*'", re.DOTALL
)
_DIRECTIVE = re.compile(r"^[ \t]*#(\\\n|[^\n])*", re.MULTILINE)
_SCOPE = re.compile(r"\s*((inline\s+)?namespace\b[\w:\s]*\{|extern\s*\{|\}|(public|private|protected)\s*:)")
_CLASS = re.compile(r"\b(?:struct|class|union|enum)\s+(?:class\s+|alignas\s*\(.*?\)\s*)?(\w+)")
# A forward declaration, a deduction guide or a using-declaration, which is host code if what it names is.
_ONLY_A_MENTION = re.compile(r"[^{(]*\b(struct|class)\s+\w+\s*;|[^{]*\b(\w+)\([^{]*->\s*\2<[^{]*|using\s[\w:\s]*;")
# What could name a function, a type or a macro: a member or a local variable must not be taken for one.
_NAME_IN_USE = re.compile(r"(?<![\w.])(?<!->)(?:[A-Z]\w*|k[A-Z]\w*|\w+_t\b|\w+(?=\s*(?:[(<]|::))|(?<=::)\w+(?=;))")


@dataclass
class _Declaration:
    start: int
    code: str  # Without comments, literals and directives.

    def __post_init__(self) -> None:
        self.uses = set(_NAME_IN_USE.findall(self.code))
        head = re.split(r"[{;]", self.code, maxsplit=1)[0]
        while (shorter := re.sub(r"<[^<>]*>|\[\[.*?\]\]|\b(alignas|__\w+__)\s*\([^()]*\)", " ", head)) != head:
            head = shorter
        a_class, other = _CLASS.search(head), re.search(r"(\w+)\s*([(=]|$)", head)
        self.is_class = a_class is not None and "(" not in head
        self.is_function = other is not None and other[2] == "("
        named = a_class if self.is_class else other
        self.name = named[1] if named else ""


def _blank(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), text)


def _declarations(code: str, offset: int = 0) -> Iterator[_Declaration]:
    """Those of every namespace, or the members in the body of a class."""
    at = 0
    while True:
        while scope := _SCOPE.match(code, at):
            at = scope.end()
        start, depth = at, 0
        for mark in re.compile(r"[(){};]").finditer(code, at):
            depth += (mark[0] in "({") - (mark[0] in ")}")
            ends_body = mark[0] == "}" and not re.compile(r"\s*[;,({>]|\s*\w+\s*;").match(code, mark.end())
            if depth <= 0 and (mark[0] == ";" or ends_body):
                at = mark.end()
                break
        else:
            return
        text = code[start:at].lstrip()
        yield _Declaration(offset + at - len(text), text)


def _crosses_a_conditional(text: str) -> bool:
    depth = 0
    for directive in re.findall(r"^\s*#\s*(if|el|endif)", text, re.MULTILINE):
        if depth == 0 and directive != "if":
            return True
        depth += {"if": 1, "el": 0, "endif": -1}[directive]
    return depth != 0


class _Library:
    """Knows which names are host code: those whose every declaration uses the host's libraries, or such a name."""

    def __init__(self, texts: Mapping[Path, str]) -> None:
        plain = {path: _blank(_COMMENT_OR_LITERAL, text) for path, text in texts.items()}
        self.declarations = {path: list(_declarations(_blank(_DIRECTIVE, text))) for path, text in plain.items()}
        by_name: dict[str, list[_Declaration]] = {}
        for declarations in self.declarations.values():
            for declaration in declarations:
                if not _ONLY_A_MENTION.fullmatch(declaration.code):
                    by_name.setdefault(declaration.name, []).append(declaration)
        self.device_macros: set[str] = set()
        for directive in (found[0] for text in plain.values() for found in _DIRECTIVE.finditer(text)):
            if macro := re.match(r"\s*#\s*define\s+(\w+)(.*)", directive, re.DOTALL):
                by_name.setdefault(macro[1], []).append(_Declaration(0, macro[2]))
                if _DEVICE_CODE.search(macro[2]):
                    self.device_macros.add(macro[1])
        # Whatever device functions use is not host code, though host code may have the same name.
        functions = [one for all_of in self.declarations.values() for one in all_of if one.is_function]
        for name in {"", "operator"}.union(*(function.uses for function in functions if self.is_device(function))):
            by_name.pop(name, None)
        self.host_names: set[str] = set()
        while more := [name for name, all_of in by_name.items() if all(map(self.is_host, all_of))]:
            self.host_names.update(more)
            for name in more:
                del by_name[name]

    def is_device(self, declaration: _Declaration) -> bool:
        return bool(declaration.uses & self.device_macros or _DEVICE_CODE.search(declaration.code))

    def is_host(self, declaration: _Declaration) -> bool:
        if self.is_device(declaration):
            return False
        return bool(declaration.uses & self.host_names or _HOST_CODE.search(declaration.code))

    def host_code(self, path: Path) -> Iterator[_Declaration]:
        for declaration in self.declarations[path]:
            if self.is_host(declaration):
                yield declaration
            elif declaration.is_class and (body := declaration.code.find("{") + 1):
                members = _declarations(declaration.code[body:], declaration.start + body)
                yield from (member for member in members if member.is_function and self.is_host(member))


def guard_host_code(texts: Mapping[Path, str]) -> dict[Path, str]:
    """Takes all of a library's files at once, since what one declares makes host code of its users in others."""
    library, guarded = _Library(texts), {}
    for path, text in texts.items():
        spans = [(found.start, found.start + len(found.code)) for found in library.host_code(path)]
        includes = [found.span() for found in _DIRECTIVE.finditer(text) if _HOST_LIBRARY.search(found[0])]
        pieces, copied = [], 0
        for start, end in sorted(spans + includes):
            if start >= copied and not _crosses_a_conditional(text[start:end]):
                pieces += [text[copied:start], "\n#ifndef __CUDACC_RTC__\n", text[start:end], "\n#endif\n"]
                copied = end
        guarded[path] = "".join(pieces) + text[copied:]
    return guarded
