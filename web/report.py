"""A report as one page that needs no server."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec

from . import pages


def report_page(report: Mapping[str, object]) -> str:
    """Takes what `memtap report --json` prints, so the JSON lacks nothing of the page."""
    return pages.render("report.html", "", {}, msgspec.json.decode(msgspec.json.encode(report)))
