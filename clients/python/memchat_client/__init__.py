"""A typed client for memchat, sync and async."""

from memchat_client import types
from memchat_client._calls import ChatEvent, MemchatError
from memchat_client._clients import AsyncMemchat, Memchat

__all__ = ["AsyncMemchat", "ChatEvent", "Memchat", "MemchatError", "types"]
