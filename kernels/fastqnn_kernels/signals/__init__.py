"""Arithmetic on curves and speech."""
