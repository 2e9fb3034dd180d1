"""Compiled loops run in chunks of about 50 ms, so that Ctrl-C gets its turn."""

_CHUNK_SECONDS = 0.05


def next_chunk(size: int, seconds_taken: float, seconds_left: float = _CHUNK_SECONDS) -> int:
    allowed = min(_CHUNK_SECONDS, seconds_left)
    return max(1, int(size * min(32, allowed / (seconds_taken + 1e-9))))
