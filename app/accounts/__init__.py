"""Users, tokens, keys, limits and provider settings."""
