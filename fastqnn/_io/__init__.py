"""Files as people save them, and files written safely."""
