"""Compiled arithmetic on prepared arrays. Private to fastqnn, but for embed.pxd."""
