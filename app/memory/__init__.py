"""Storing, extracting, changing and erasing memories."""
