"""The asv suite: time, peak memory and the error reached. Lower is better throughout."""
