"""A model on the hub, as a folder in the cache that transformers and other tools share.

The hub's client downloads, and keeps the cache. This module only says which files are needed, and
whether the cache has them: other tools fetch fewer files, and offline `snapshot_download` returns
their folder as if it were complete.
"""

import logging
import re
import shutil
from contextlib import suppress
from pathlib import Path

from alberti.checkpoint import description, sentence_transformers, split_record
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
SETTINGS = (*settings.FILES, *sentence_transformers.FILES, split_record.FILE)
KNOWN_FILES = (*SETTINGS, *LOADERS, MERGES, *WEIGHT_FILES)
TIMEOUT_SECONDS = 20


def fetch(repo: str, revision: str | None, *, weights: bool) -> Path:
    """The folder of one commit. The hub is asked only if the cache may lack something."""
    cached = _cached(repo, revision)
    if cached and not _missing(cached, _listing(repo, cached), weights):
        return cached
    try:
        return _download(repo, cached.name if cached else revision, weights)
    except ModelError:
        raise
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        problem = explain(error, repo, revision)
        if cached is None or (weights and not _can_run(cached)):
            raise ModelError(problem) from error
    if _missing(cached, _listing(repo, cached), weights=False):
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


def _listing(repo: str, folder: Path) -> set[str]:
    """The files of this folder's commit, or if the cache has no list, those that it may have."""
    from huggingface_hub import _CACHED_NO_EXIST, get_cached_repo_tree, try_to_load_from_cache
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    try:
        return {file.path for file in get_cached_repo_tree(repo, revision=folder.name)}
    except CachedRepoTreeNotFoundError:
        return {
            name
            for name in KNOWN_FILES
            if try_to_load_from_cache(repo, name, revision=folder.name) is not _CACHED_NO_EXIST
        }


def _missing(folder: Path, listed: set[str], weights: bool) -> list[str]:
    """Which of a commit's `listed` files are still needed. Shards need their index first."""
    wanted = sorted(listed.intersection([*SETTINGS, *settings.ENCODER_FILES]))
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
    from huggingface_hub import hf_hub_download, model_info, snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    # This raises the hub's own error at once. `snapshot_download` has no timeout, and after an
    # error it returns whatever is cached.
    info = model_info(repo, revision=revision, timeout=TIMEOUT_SECONDS)
    listed = {file.rfilename for file in info.siblings or ()}
    # This settles the commit, and caches its listing. It would draw bars even into a log file.
    with disable_progress_bars():
        folder = Path(snapshot_download(repo, revision=revision, allow_patterns=CONFIG))
    if not (folder / CONFIG).is_file():
        raise ModelError(f"{repo} on the hub has no {CONFIG}, so it is no model that Alberti runs.")
    # A model that Alberti cannot run is refused here, before its weights are fetched.
    description.parse(folder / CONFIG, f"The {CONFIG} of {repo}")
    # The client lets only its owner read the listing, but an image is often run by another user.
    with suppress(OSError):
        shutil.copymode(folder / CONFIG, folder.parents[1] / "trees" / f"{folder.name}.json")
    if set(_missing(folder, listed, weights)).intersection(WEIGHT_FILES):
        log.info("Downloading %s; later runs use the cached copy.", repo)
    for _ in range(2):  # The second round fetches the shards that an index lists.
        for name in _missing(folder, listed, weights):
            hf_hub_download(repo, name, revision=folder.name)
    return folder
