"""Curves, and their coefficients in an orthonormal basis."""
