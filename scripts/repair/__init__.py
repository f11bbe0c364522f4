"""Measures `memtap fix` and `memtap replay` with a real model. docs/fix.md gives the method.

model     flan-t5 and MiniLM behind OpenAI's protocol
agent     a RAG agent and a Mem0 agent with ordinary settings, which know nothing of memtap
runs      plays LoCoMo to an agent under `memtap run`
measures  searches for a patch, with the verdicts or `blind`
"""
