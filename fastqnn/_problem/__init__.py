"""What a solver works on: scaled samples in tiles, and the network to fit to them."""
