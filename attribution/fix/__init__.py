"""Repairs: detect, attribute, propose, run again, keep or reject.

Lead        a guilty operation with the answers that it spoiled, and its `remedies`; a `proposer` may add to them
Scratch     runs answers again from the patched call downstream: `remembering`, then the search on a `Shelf`, then
            the prompt in the agent's own `Layout`, then the answer. It contacts no store
Search      rounds of trials on the tuning half of the cases
Comparison  the same answers with and without a patch
Repair      all of the above, ending in one trial on the held-out half

Where the recording does not show what a step would do, the answer is `OutOfReach`, and is never counted as right.
"""

from .calls import Endpoints
from .leads import Attributed
from .repair import Labelled, Outcome, Repair
from .rerun import was_patched
from .rounds import Rules

__all__ = ["Attributed", "Endpoints", "Labelled", "Outcome", "Repair", "Rules", "was_patched"]
