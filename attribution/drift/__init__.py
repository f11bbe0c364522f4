"""How extraction behaves over time.

- A `Call` is what drift keeps of one extraction: who spoke, how much, and what came of it (calls).
- Its standing instructions are the phrases of its prompt that stay from call to call (instructions).
- An `Extractor` is the calls that do one job. A `Switch` is a change of its model or instructions (extractors).
- A `Shift` is a step in an extractor's behaviour that chance and its users do not explain (shifts, contrasts).
- `Drift` is the same calls, and the scores of searches, by period (series).
"""

from .calls import Call, read_calls
from .extractors import Extractor, Switch, extractors
from .series import Drift, drift
from .shifts import Shift, shifts

__all__ = ["Call", "Drift", "Extractor", "Shift", "Switch", "drift", "extractors", "read_calls", "shifts"]
