"""The memory systems that can be stressed.

System    three methods, as MemFail defines them (base)
Setup     all that an adapter is given: proxied services, a user, a scratch folder and its target (base)
ADAPTERS  the systems that come with memtap, by name; each is imported only in the process that runs it (registry)
"""

from .base import Conversation, Service, Setup, System
from .registry import ADAPTERS, Adapter, Choice, choose

__all__ = ["ADAPTERS", "Adapter", "Choice", "Conversation", "Service", "Setup", "System", "choose"]
