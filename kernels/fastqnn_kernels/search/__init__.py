"""The population searches, in Numba. Importing any module here imports Numba."""
