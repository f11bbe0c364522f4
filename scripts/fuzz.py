"""Coverage-guided fuzzing of the parsers that memtap wrote itself. It is not part of CI.

    .venv/bin/uv pip install --python .venv/bin/python atheris
    .venv/bin/python scripts/fuzz.py                          every target, a minute each
    .venv/bin/python scripts/fuzz.py prompts --seconds 600
    .venv/bin/python scripts/fuzz.py prompts --replay FILE    one finding, with its traceback

It needs the test dependencies too, since its seeds are the tests' traffic. It exits with 1 if it found anything.
"""

import sys
from pathlib import Path

# Last in the path, so that the root's modules shadow no library.
sys.path.append(str(Path(__file__).resolve().parent.parent))

if __name__ == "__main__":
    from scripts.fuzzing.cli import main

    main()
