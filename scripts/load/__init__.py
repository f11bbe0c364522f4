"""The relay benchmark. docs/performance.md gives the method.

Call       a request with the response that it must get; `traffic` makes them from a seed, in episodes
Episode    the calls that one client makes one after the other, such as the five of a Mem0 add
Upstream   answers each call with its prepared bytes; `client` sends them and checks what comes back
Contender  what stands between the two: nothing, nginx, mitmdump, LiteLLM or memtap, each as a black box
"""
