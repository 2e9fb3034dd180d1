"""The training methods. Each class holds one method's settings and starts its runs."""
