"""Users' files in, model files out."""
