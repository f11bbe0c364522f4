"""Faults that show as a mismatch between calls, so that finding them needs no expected answer.

- A `Rule` names one kind of fault. `RULES` is the table of them, and `check` makes one pass with it (rules).
- A rule looks at one operation and yields `Fault`s (extraction, origins, loops, writes, misses, deletes, searches,
  prompts, leaks, drift).
- A `Birth` is a new memory with all that its extractor was given (births).
- An `Audit` is what they share: the graph, its blind spots and how far it is complete (audit).
- Faults with the same rule and cause make one `Finding`, and `FindingShape` is its JSON (shapes).
- What a text says is compared by its content words (wording), and two memories by the judge (conflicts).

A rule stays silent where a gap, a broken connection, a hidden store or a call still in flight could explain the sign.
"""

from .audit import SETTLED
from .rules import RULES, Finding, check, has_memory_traffic
from .shapes import FindingShape, finding_shape

__all__ = ["RULES", "SETTLED", "Finding", "FindingShape", "check", "finding_shape", "has_memory_traffic"]
