"""Measures the relay's overhead, memory, storage and losses. docs/performance.md explains the method."""

import sys
from pathlib import Path

# Last in the path, so that the root's modules shadow no library.
sys.path.append(str(Path(__file__).resolve().parent.parent))

if __name__ == "__main__":
    from scripts.load.cli import cli

    cli()
