"""The Model Context Protocol: its messages, and the memory tools."""
