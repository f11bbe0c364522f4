"""Measures `memtap fix` with a real model. docs/fix.md explains the method."""

import sys
from pathlib import Path

# Last in the path, so that the root's modules shadow no library.
sys.path.append(str(Path(__file__).resolve().parent.parent))

if __name__ == "__main__":
    from scripts.repair.cli import main

    main()
