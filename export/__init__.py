"""The graph for other tools. A format is one module with a `write(excerpt, out)`, and none holds the graph in memory.

Excerpt    the selected operations, the edges between them, and the memory versions that they touched
Group      the calls of one turn or one add: a trace in OTLP, and a session in smartcomment
Formats    `jsonl`, `graphml`, `smartcomment`, and `otlp` with its `attributes`
Sender     posts spans to the `endpoint` that the environment describes; `follow` keeps doing so
"""
