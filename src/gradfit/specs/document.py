"""YAML as plain data with the line of each part, within limits. No tag ever builds an object.

The parser is slow to load, so other modules import this one only when they have YAML to handle.
"""

import codecs
import io
import warnings
from pathlib import Path
from typing import Any

import attrs
from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from gradfit.core.errors import InputError
from gradfit.specs.structure import Fault, Place

MAX_BYTES = 200_000
MAX_DEPTH = 20
MAX_EXPANDED = 2 * MAX_BYTES

_TAG = "tag:yaml.org,2002:"
_CONSTRUCTED = {_TAG + name for name in ("null", "bool", "int", "float")}
_PLAIN = _CONSTRUCTED | {_TAG + name for name in ("str", "timestamp", "value", "seq", "map")}
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_TOO_DEEP = f"It is nested deeper than the limit of {MAX_DEPTH} levels."


@attrs.define
class Document:
    """Parsed YAML.

    Attributes:
        origin: The file or option that it came from.
        spellings: Each number that was not written as Python prints it, such as 1.10.
    """

    origin: str
    text: str
    content: Any = None
    spellings: dict[Place, str] = attrs.Factory(dict)
    _lines: dict[Place, int] = attrs.Factory(dict)
    _size: int = 0

    @classmethod
    def read(cls, path: Path) -> "Document":
        try:
            with path.open("rb") as stream:
                raw = stream.read(MAX_BYTES + 1)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        if len(raw) > MAX_BYTES:
            raise InputError(
                f"{path} is over the limit of {MAX_BYTES:,} bytes for a spec. Keep large data in "
                "a file of its own."
            )
        try:
            # These are the encodings that YAML allows.
            text = raw.decode("utf-16" if raw.startswith(_UTF16_MARKS) else "utf-8-sig")
        except UnicodeDecodeError as error:
            line = raw.count(b"\n", 0, error.start) + 1
            raise InputError(f"{path}, line {line}: This is not UTF-8; save it so.") from None
        return cls.parse(text, str(path))

    @classmethod
    def parse(cls, text: str, origin: str) -> "Document":
        document, yaml = cls(origin, text), YAML(typ="safe", pure=True)
        yaml.max_depth = MAX_DEPTH
        try:
            with warnings.catch_warnings(action="ignore"):
                root = yaml.compose(text)
                document.content = root and document._plain(root, (), yaml)
        except MaxDepthExceededError as error:
            raise InputError(f"{origin}, line {error.problem_mark.line + 1}: {_TOO_DEEP}") from None
        except MarkedYAMLError as error:
            raise InputError(f"{origin}, {_syntax_fault(error, text)}") from None
        except (YAMLError, AssertionError) as error:
            reason = str(error).partition("\n")[0]
            raise InputError(f"{origin} is not valid YAML: {reason}.") from None
        except Fault as fault:
            raise document.located(fault) from None
        return document

    def located(self, fault: Fault) -> InputError:
        """The fault with its file and line."""
        place = fault.place
        while place and place not in self._lines:
            place = place[:-1]
        return InputError(f"{self.origin}, line {self._lines.get(place, 1)}: {fault}")

    def _plain(self, node: Node, place: Place, yaml: YAML) -> Any:
        self._lines.setdefault(place, node.start_mark.line + 1)
        self._count(node, place)
        if len(place) > MAX_DEPTH:  # aliases nest further than the parser sees
            raise Fault(place, _TOO_DEEP)
        if node.tag not in _PLAIN:
            tag = str(node.tag).replace(_TAG, "!!")
            raise Fault(place, f"The tag {tag} is not allowed: a spec is plain data.")
        if isinstance(node, MappingNode):
            return self._mapping(node, place, yaml)
        if not isinstance(node, ScalarNode):
            return [self._plain(item, (*place, at), yaml) for at, item in enumerate(node.value)]
        if node.tag not in _CONSTRUCTED:
            return node.value
        try:
            value = yaml.constructor.construct_object(node)
            float(value or 0)  # a whole number can be too long for any arithmetic
        except (ValueError, OverflowError, LookupError):
            raise Fault(place, f"{node.value[:40]!r} cannot be read as a number.") from None
        if type(value) in (int, float) and str(value) != node.value:
            self.spellings[place] = node.value
        return value

    def _mapping(self, node: Node, place: Place, yaml: YAML) -> dict[str, Any]:
        mapping = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise Fault(place, "A key must be a name, not a list or a mapping.")
            inner = (*place, key.value)
            first = self._lines.get(inner)
            self._lines[inner] = key.start_mark.line + 1
            self._count(key, inner)
            if first:
                raise Fault(inner, f"The key {key.value!r} is a duplicate of that on line {first}.")
            mapping[key.value] = self._plain(value, inner, yaml)
        return mapping

    def _count(self, node: Node, place: Place) -> None:
        self._size += len(", ") + (len(node.value) if isinstance(node, ScalarNode) else 0)
        if self._size > MAX_EXPANDED:
            limit = f"the limit of {MAX_EXPANDED:,} characters"
            raise Fault(place[:1], f"Its aliases expand to more than {limit}.")


def _syntax_fault(error: MarkedYAMLError, text: str) -> str:
    mark = error.problem_mark or error.context_mark
    context = error.context or ""
    if error.context_mark and error.context_mark.line != mark.line:
        context += f" from line {error.context_mark.line + 1}"
    account = ", ".join(filter(None, [context, error.problem]))
    # These look like spaces, so the parser's own message does not help.
    nearby = "".join(text.splitlines()[max(mark.line - 1, 0) : mark.line + 1])
    blanks = {"\t": "tab", "\xa0": "no-break space"}
    hints = [f" Use spaces in place of the {blanks[c]}." for c in blanks if c in nearby]
    return f"line {mark.line + 1}: This is not valid YAML: {account}.{''.join(hints)}"


def to_yaml(content: Any) -> str:
    """Plain data as YAML, with the innermost lists and mappings on one line."""
    yaml, stream = YAML(typ="safe", pure=True), io.StringIO()
    yaml.width, yaml.default_flow_style = 100, None
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.representer.ignore_aliases = lambda _: True
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(content, stream)
    return stream.getvalue()
