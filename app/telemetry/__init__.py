"""Logs and metrics. Neither holds users' text or secrets."""
