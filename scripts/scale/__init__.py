"""The scale benchmark. docs/scale.md gives the method.

Talker    seeded sentences in which common words are common, and some that everybody says (`language`)
Agent     one user's calls to Mem0 2.x on Chroma and to OpenAI, as the exchanges that a journal holds (`agent`)
History   one user with planted faults, each with the verdict that it must get (`plants`)
Cohort    users who talk at the same time; a recording grows by one cohort after another (`recordings`)
Query     a command, with what it must print (`queries`)
Pair      one measurement, at the small size and at the large (`measures`)
"""
