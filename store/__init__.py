"""Everything on disk, and all of memtap's SQL.

Recording   a journal and its graph: two SQLite files, so that work on one never blocks the other
Journal     the exchanges as they were relayed; the source of truth, changed only by migrations
Graph       what was derived from them; it can be deleted at any time, and is made again
Details     how the graph keeps an operation's payload
Chunks      how both files keep a repeated prompt, history or vector once
Grant       what a token may do; a recording that is confined to one shows nothing outside its scope
"""

from .graph import Graph
from .journal import Journal
from .links import Link
from .operations import Head
from .recording import Recording, Status
from .replies import Replies
from .rulings import Rulings

__all__ = ["Graph", "Head", "Journal", "Link", "Recording", "Replies", "Rulings", "Status"]
