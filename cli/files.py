"""Text files as editors and spreadsheets save them."""

from ..files import decode, with_line_feeds

__all__ = ["decode", "with_line_feeds"]
