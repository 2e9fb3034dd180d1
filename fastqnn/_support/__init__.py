"""Threads, settings' rules and optional libraries. Nothing here knows of networks."""
