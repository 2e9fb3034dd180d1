"""The ways to solve for a damped step."""
