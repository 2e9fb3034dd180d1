"""What Python and the compiled kernels both need to know about a network."""
