"""The HTML pages. Each is one file that needs no network: markup, style, data as JSON, and scripts."""

from collections.abc import Callable
from pathlib import Path
from typing import IO

_SCRIPTS = {
    "report": ("common.js", "timeline.js", "roofline.js", "table.js", "report.js"),
    "fusion": ("common.js", "diagram.js", "fusion.js"),
}


def write_page(file: IO[bytes], page: str, write_data: Callable[[IO[bytes]], object]) -> None:
    """`write_data` writes JSON with no `<` in it, which therefore cannot end its script element."""
    parts = {
        b"@body@": _asset(f"{page}.html"),
        b"@style@": _asset("page.css"),
        b"@script@": b"\n".join(map(_asset, _SCRIPTS[page])),
    }
    frame = _asset("frame.html")
    for placeholder, part in parts.items():
        frame = frame.replace(placeholder, part)
    before, after = frame.split(b"@data@")
    file.write(before)
    write_data(file)
    file.write(after)


def _asset(name: str) -> bytes:
    return Path(__file__).with_name(name).read_bytes()
