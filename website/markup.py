"""Plain text and tables as Markdown."""

import re
from base64 import b64encode
from collections.abc import Iterable, Sequence


def plain(text: object) -> str:
    """Text on one line, in which only `backticks` still mean anything."""
    parts = re.split(r"(`[^`]+`)", " ".join(str(text).split()))
    parts[::2] = [re.sub(r"[\\*_|<&$\[]", lambda m: f"&#{ord(m[0])};", p) for p in parts[::2]]
    return "".join(parts)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def data_address(media_type: str, content: bytes) -> str:
    """A file inside a page, since a Markdown extension cannot add files to the site."""
    return f"data:{media_type};base64,{b64encode(content).decode()}"
