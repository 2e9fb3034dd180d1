"""Side-by-side comparisons with other libraries. Run `python -m bench.peers --help`."""
