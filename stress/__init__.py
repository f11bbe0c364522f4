"""MemFail's stress tests against any memory system, with each failure traced to an operation.

System   anything with store_conversation, retrieve_memories and get_all_memories (systems)
"""
