"""Taking users out of a recording. This decides what goes; `retention.erasure` carries it out.

Calls       whom the graph credits with each operation, text and memory
Survey      whose each exchange is, also one that gave no operation
Words       what the users said, and which of it nobody else did
Names       their ids, told from words that merely look the same
Leak        their text in a call that stays: another user's, or one that several share
Disguise    meaningless words in place of a leak's, the same wherever it went, so that lineage still follows it
Plan        the exchanges that go, those that change, and those of which nobody knows whose they are
"""
