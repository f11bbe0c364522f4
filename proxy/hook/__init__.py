"""The hook: what `memtap run` loads into a Python child, to see the calls that never reach a socket of memtap's.

Channel    one connection to the relay, on which reports go out without ever waiting
Report     one call, in the shape of the HTTP exchange that would have carried it
observe    wraps a function so that each call is reported; whatever fails in there, the call goes on
Alter      with `--patch`, says which arguments of a search to change
Adapter    one module for each library: which functions to observe, once the agent has imported them

This runs in the agent's interpreter: Python 3.9 or later, the standard library only, and nothing else of memtap's.
"""

import os

ADDRESS_VARIABLE = "MEMTAP_HOOK"
"""The URL to report to. Its last segment is a key that only this run's processes have."""


def install() -> None:
    if address := os.environ.get(ADDRESS_VARIABLE):
        from . import chroma, imports, mem0, patching, qdrant
        from .channel import channel

        patching.load(os.environ.get(patching.SEARCHES_VARIABLE))
        channel.open(address)
        imports.watch([*qdrant.ADAPTERS, *chroma.ADAPTERS, *mem0.ADAPTERS])
