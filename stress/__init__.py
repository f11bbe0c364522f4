"""MemFail's stress tests against any memory system, with each failure traced to an operation.

Row      one item of a task: what is told, and what is then asked (tasks); `generated` and `published` make them
Group    rows that share one store, and whose answers stay true beside each other (tasks)
System   anything with store_conversation, retrieve_memories and get_all_memories (systems)
Plan     the systems, groups, models and values of k that the user named (plan)
Worker   a system in a child process with the hook loaded (worker, and `child` inside it)
Gate     the way from a worker, and from the reader, to the proxy. It holds the keys, and tells an outage (gate)
Ledger   each finished step, on disk, so that a run goes on where it stopped (ledger)
run      tells each group to each system, and asks its questions. It judges nothing
Grade    right, wrong or ungraded (grading)
Trace    where a wrong answer's fact was lost, by memtap's stages and by MemFail's (tracing)
Results  all of that counted, as the JSON that the terminal and the page show (results)
"""
