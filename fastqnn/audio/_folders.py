"""Finds recordings, and tells their speakers from the folder layout."""

import os
import re
from pathlib import Path

from ._reading import REMEDY

SUFFIXES = frozenset(
    {
        ".wav",
        ".flac",
        ".sph",
        ".nist",
        ".ogg",
        ".oga",
        ".opus",
        ".mp3",
        ".aif",
        ".aiff",
        ".au",
        ".caf",
    }
)
# These cannot be decoded. They are listed so that they fail by name and are not skipped.
_UNREADABLE = frozenset({".m4a", ".wma", ".aac", ".webm", ".amr", ".mp4", ".3gp", ".mka", ".mov"})
_LIBRISPEECH = re.compile(r"(?:.*/)?(?P<speaker>\d+)/(\d+)/(?P=speaker)-\2-\d+\.\w+")
_TIMIT = re.compile(r"(?:.*/)?dr\d/(?P<speaker>[fm][a-z]{3}\d)/[^/]+", re.IGNORECASE)


def _raise(error: OSError) -> None:
    raise error


def list_recordings(folder: str | os.PathLike) -> list[Path]:
    """Every recording at any depth, sorted. Hidden files and other kinds of file are skipped."""
    paths, visited = [], set()
    for parent, folders, files in os.walk(os.fspath(folder), onerror=_raise, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        sounds = {n for n in files if Path(n).suffix.lower() in SUFFIXES and not n.startswith(".")}
        stems = {Path(name).stem for name in sounds}
        for name in sorted(files):
            # One that has been converted may stay beside its copy.
            if (path := Path(parent, name)).suffix.lower() in _UNREADABLE and name[0] != ".":
                sounds |= {name} if not stems & {name, path.stem} else set()
        # Converted copies of TIMIT keep SA1.WAV.wav beside SA1.WAV.
        paths += [Path(parent, name) for name in sounds if Path(name).stem not in sounds]
    if not paths:
        raise ValueError(f"There are no recordings (WAV, FLAC or SPHERE files) in {folder}.")
    return sorted(paths)


def _speaker_of(path: Path, folder: Path) -> str:
    whole = path.absolute().as_posix()
    if corpus := _LIBRISPEECH.fullmatch(whole) or _TIMIT.fullmatch(whole):
        return corpus["speaker"]
    if path.parent == folder:
        raise ValueError(f"{path} has no speaker. Put each speaker's recordings in a sub-folder.")
    return path.relative_to(folder).parts[0]


def find_recordings(folder: str | os.PathLike) -> tuple[list[Path], list[str]]:
    """The recordings under `folder`, and each one's speaker.

    The layout is one sub-folder for each speaker, LibriSpeech's or TIMIT's.
    """
    paths = list_recordings(folder)
    names = [_speaker_of(path, Path(folder)) for path in paths]
    for path, name in zip(paths, names, strict=True):
        if path.suffix.lower() in _UNREADABLE:
            raise ValueError(
                f"The speaker {name!r} has {path}, whose format cannot be read. {REMEDY}"
            )
    return paths, names
