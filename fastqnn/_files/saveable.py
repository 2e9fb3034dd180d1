"""The `save` method."""

import os


class Saveable:
    def save(self, path: str | os.PathLike) -> None:
        """Write the fitted model to one file, which `fastqnn.load` reads.

        An earlier file at `path` is replaced only once the new one is whole.
        """
        # The file format names every model class, so it cannot be imported before them.
        from .models import save

        save(self, path)
