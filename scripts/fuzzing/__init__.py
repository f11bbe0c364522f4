"""The fuzzer behind scripts/fuzz.py.

Input       bytes, in parts: a call is its request line, its status, its request and its response
Target      seeds, and a check that raises unless what must hold for any input does
Finding     an input whose check raised or was slow; one is kept for each place in the code
"""
