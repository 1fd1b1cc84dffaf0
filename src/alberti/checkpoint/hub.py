"""A model on the hub, as a folder in the cache that transformers and other tools share.

They fetch only the files that they need, so a cached folder may lack some of ours. It is complete
once each file is either there or marked as absent from its commit. `snapshot_download` is not used,
since offline it cannot tell such a folder from a complete one.
"""

import logging
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from alberti.checkpoint import description, sentence_transformers
from alberti.checkpoint.hub_errors import explain
from alberti.checkpoint.weights import WEIGHT_FILES, shard_names
from alberti.errors import ModelError
from alberti.text import settings
from alberti.text.vocabularies import LOADERS, MERGES

log = logging.getLogger("alberti")

HUB_ID = re.compile(
    r"(?P<repo>(\w[\w.-]*/)?\w[\w.-]*)(@(?P<revision>\w[\w.-]*(/\w[\w.-]*)*))?", re.ASCII
)
CONFIG = "config.json"
SETTINGS = (*settings.FILES, *sentence_transformers.FILES, "split.json")
KNOWN_FILES = (*SETTINGS, *LOADERS, MERGES, *WEIGHT_FILES)
ANSWER_SECONDS = 20


def fetch(repo: str, revision: str | None, *, weights: bool) -> Path:
    """The folder of one commit. The hub is asked only if the cache may lack something."""
    cached = _cached(repo, revision)
    if cached and not _missing(cached, _not_marked_absent(cached), weights):
        return cached
    try:
        return _download(repo, cached.name if cached else revision, weights)
    except ModelError:
        raise
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        problem = explain(error, repo, revision)
        if cached is None or (weights and not _can_run(cached)):
            raise ModelError(problem) from error
    if _missing(cached, _not_marked_absent(cached) & set(SETTINGS), weights=False):
        log.warning(
            f"The cached copy of {repo} is used, but it may lack files of settings, such as an "
            f"embedder's pooling, and then it answers wrongly. {problem}"
        )
    return cached


def pinned_name(folder: Path) -> str | None:
    """`name@commit`, if this is a folder in the hub's cache."""
    owner = folder.parent.parent.name
    if folder.parent.name != "snapshots" or not owner.startswith("models--"):
        return None
    return f"{owner.removeprefix('models--').replace('--', '/')}@{folder.name}"


def _cached(repo: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(repo, CONFIG, revision=revision)
    except ValueError:  # not a valid id
        return None
    return Path(config).parent if isinstance(config, str) else None


def _absence_mark(folder: Path, name: str) -> Path:
    """The empty file by which the hub's client remembers that a commit has no file `name`."""
    return folder.parent.parent / ".no_exist" / folder.name / name


def _not_marked_absent(folder: Path) -> set[str]:
    return {name for name in KNOWN_FILES if not _absence_mark(folder, name).exists()}


def _missing(folder: Path, listed: Collection[str], weights: bool) -> list[str]:
    """Which of a commit's `listed` files are still needed. Shards need their index first."""
    # Older names of the encoder's settings are too rare to make a cached model look incomplete.
    wanted = sorted({*SETTINGS, *settings.ENCODER_FILES}.intersection(listed))
    if weights:
        vocabulary = [name for name in LOADERS if name in listed][:1]
        wanted += vocabulary + ([MERGES] if vocabulary == ["vocab.json"] else [])
        # Repositories hold the same weights in several formats, and any one will do.
        if index := next((name for name in WEIGHT_FILES if (folder / name).is_file()), None):
            wanted += shard_names(folder, index)
        else:
            wanted += [name for name in WEIGHT_FILES if name in listed][:1]
    return [name for name in wanted if not (folder / name).is_file()]


def _can_run(folder: Path) -> bool:
    present = {name for name in KNOWN_FILES if (folder / name).is_file()}
    has_both = present.intersection(LOADERS) and present.intersection(WEIGHT_FILES)
    return bool(has_both) and not _missing(folder, present, weights=True)


def _download(repo: str, revision: str | None, weights: bool) -> Path:
    from huggingface_hub import hf_hub_download, model_info

    # This comes first because it fails at once, where a download would retry for minutes.
    info = model_info(repo, revision=revision, timeout=ANSWER_SECONDS)
    if CONFIG not in {file.rfilename for file in info.siblings or ()}:
        raise ModelError(f"{repo} on the hub has no {CONFIG}, so it is no model that Alberti runs.")
    folder = Path(hf_hub_download(repo, CONFIG, revision=revision)).parent
    commit = folder.name
    description.parse(folder / CONFIG, f"The {CONFIG} of {repo}")  # to refuse before the weights
    if info.sha != commit:  # the branch moved between the two requests
        info = model_info(repo, revision=commit, timeout=ANSWER_SECONDS)
    listed = {file.rfilename for file in info.siblings or ()}
    # The client marks a file itself only after a 404 that names the commit, which mirrors may omit.
    with suppress(OSError):  # a cache that cannot be written to may still be complete
        for name in set(KNOWN_FILES) - listed:
            _absence_mark(folder, name).parent.mkdir(parents=True, exist_ok=True)
            _absence_mark(folder, name).touch()
    if set(_missing(folder, listed, weights)).intersection(WEIGHT_FILES):
        log.info("Downloading %s; later runs use the cached copy.", repo)
    for _ in range(2):  # the second round fetches the shards that an index lists
        for name in _missing(folder, listed, weights):
            hf_hub_download(repo, name, revision=commit)
    return folder
