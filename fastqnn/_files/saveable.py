"""What a model needs in order to be saved, and checked when it is read back."""

import os


class Saveable:
    def save(self, path: str | os.PathLike) -> None:
        """Write the fitted model to one file, which `fastqnn.load` reads.

        An earlier file at `path` is replaced only once the new one is whole.
        """
        # The file format names every model class, so it cannot be imported before them.
        from .models import save

        save(self, path)


def check_loaded(**conditions: object) -> None:
    """For a model read from a file: each named part must agree with the rest."""
    if wrong := [name for name, holds in conditions.items() if not holds]:
        raise ValueError(f"these parts of the model do not fit the rest: {', '.join(wrong)}")
