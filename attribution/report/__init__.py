"""Many verdicts as a diagnosis.

Standing  how far a verdict may be counted on: right, attributed, doubtful or undetermined
Culprit   the guilty operations that one change would reach, with their verdicts (culprits)
Opening   how a prompt's fixed instructions begin. It tells one prompt from another (openings)
System    the agent, memory library, store and model behind an answer (systems)
Report    all of these, counted and ranked, as the JSON that the terminal and the page show (diagnosis)
"""

from .culprits import Culprit, Family, Standing, culprits, family_of, standing

__all__ = ["Culprit", "Family", "Standing", "culprits", "family_of", "standing"]
