"""Removing calls from a recording, without making what stays say anything false.

Erasure    calls that go and calls that are rewritten; it is rehearsed on a second graph, then carried out (`erasure`)
Window     the newest calls, which all stay; the limits of age and size set its edge (`pruning`)
Hold       an operation whose trace outlives the window, for a flag or a finding (`holds`)
Keep       all that must stay for the live memories, the window and the holds to mean what they did (`keeping`)
Sample     the users whose calls are kept at all (`sampling`)
Omission   the journal's note that some of a user's calls are gone, which verdicts heed
"""
