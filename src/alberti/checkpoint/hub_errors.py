"""Why the hub gave no model, and what to do about it.

The client's own messages run to several paragraphs, and speak of its Python arguments.
"""

import errno
import os
from collections.abc import Iterator

DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
NOT_WRITABLE = (errno.EACCES, errno.EROFS)
LOG_IN = "run `hf auth login` or set HF_TOKEN"


def explain(error: BaseException, repo: str, revision: str | None) -> str:
    from huggingface_hub import constants, errors
    from huggingface_hub.utils import parse_ratelimit_headers

    causes = list(_causes(error))

    def caused_by(*kinds: type[BaseException]) -> bool:
        return any(isinstance(cause, kinds) for cause in causes)

    numbers = {cause.errno for cause in causes if isinstance(cause, OSError)}
    responses = [cause.response for cause in causes if isinstance(cause, errors.HfHubHTTPError)]
    status = responses[0].status_code if responses else None
    cache = constants.HF_HUB_CACHE
    # The downloader that is written in Rust reports a system error only as text.
    if numbers.intersection(DISK_FULL) or os.strerror(errno.ENOSPC) in str(error):
        return (
            f"The disk that holds {cache} is full, so {repo} could not be downloaded. Free some "
            "space, or set HF_HUB_CACHE to a folder on another disk."
        )
    if numbers.intersection(NOT_WRITABLE):
        return (
            f"{repo} could not be saved in {cache}. Set HF_HUB_CACHE to a folder you can write to."
        )
    if caused_by(errors.OfflineModeIsEnabled):
        return (
            f"{repo} is no folder, and HF_HUB_OFFLINE forbids fetching what the cache lacks of it. "
            "Check the name, or run once without that setting."
        )
    # For a name that it will not show, the hub answers 401 without a token and 404 with a good one.
    if status == 401 and "authorization" in responses[0].request.headers:
        return (
            f"The hub refused the token (HTTP 401), so {repo} could not be downloaded. Replace or "
            "unset HF_TOKEN if it is set, and otherwise run `hf auth login` or `hf auth logout`."
        )
    if caused_by(errors.GatedRepoError):
        return f"{repo} is gated. Accept its terms on its page on the hub, and then {LOG_IN}."
    if caused_by(errors.RevisionNotFoundError):
        return (
            f"{repo} has no revision {revision or 'main'!r} on the hub. After the @, give one of "
            "its branches, tags or commits."
        )
    if status == 429:
        limit = parse_ratelimit_headers(headers := responses[0].headers)
        wait = str(limit.reset_in_seconds) if limit else headers.get("Retry-After", "")
        when = f"in {wait} seconds" if wait.isdecimal() else "in a few minutes"
        return (
            f"The hub's rate limit stopped the download of {repo}. Try again {when}. For a higher "
            f"limit, {LOG_IN}."
        )
    if status == 403:  # as for a token that may not read gated models, or from a mirror
        return (
            f"There is no model folder {repo}, and the hub refused access to a model of that name "
            f"(HTTP 403). If the name is right, {LOG_IN}, with a token that may read the model."
        )
    if caused_by(errors.HFValidationError) or status in (401, 404):
        return (
            f"There is no model folder {repo}, and the hub gave no model of that name. Check the "
            f"spelling and, for a private model, {LOG_IN}."
        )
    if status:
        return (
            f"The hub is out of service (HTTP {status}), so {repo} could not be downloaded. Try "
            "again later, or give a folder that holds the model."
        )
    return (
        f"There is no model folder {repo}, and the hub could not be reached "
        f"({type(error).__name__}). Check the network and any proxy, or give a folder that holds "
        "the model."
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """The client wraps the error that matters in others of its own."""
    while error is not None:
        yield error
        error = error.__cause__
