"""From checked arrays to a trained `Network`."""
