"""Measures how derivation, queries and storage grow with a recording. docs/scale.md gives the method."""

import sys
from pathlib import Path

# Last in the path, so that the root's modules shadow no library.
sys.path.append(str(Path(__file__).resolve().parent.parent))

if __name__ == "__main__":
    from scripts.scale.cli import main

    main()
