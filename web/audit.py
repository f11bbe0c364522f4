"""An answer's audit without a server, for `export`."""

from __future__ import annotations

from . import endpoints, pages
from .options import Options
from .site import opened


def audit_page(options: Options, **asked: str | None) -> str:
    """Takes the parameters of the endpoint."""
    [audit] = (each for each in endpoints.ALL if each.function is endpoints.audit.audit)
    with opened(options) as site:
        return pages.render(audit.page or "", "", {}, audit.call(site, asked))
