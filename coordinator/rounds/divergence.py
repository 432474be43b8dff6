"""When training that diverged is the fault of the settings, and the run must stop."""

from collections.abc import Mapping

from coordinator.rounds.quorum import FEWEST_SITES
from coordinator.store.records import Delivery, SampleCount
from fedcore.errors import FedmeritError

DIVERGED = "The site's training diverged: training.learning_rate may be too high."
NAMED_SITES = 5


def blames_the_rate(
    uploads: Mapping[str, Delivery], counts: Mapping[str, SampleCount], *, is_last_chance: bool
) -> bool:
    """True if half of the sites that trained have diverged, by number or by samples.

    Large sites take more steps, so they diverge first. One site's word stops no run, unless the
    run would otherwise end with the model that it began with.
    """
    diverged = [counts[site].credited for site in _diverged(uploads)]
    sound = [counts[site].credited for site, upload in uploads.items() if upload.model]
    if len(diverged) < min(FEWEST_SITES, len(counts)):
        return bool(diverged) and is_last_chance and len(sound) < FEWEST_SITES
    return len(diverged) >= len(sound) or sum(diverged) >= sum(sound)


def rate_too_high(number: int, uploads: Mapping[str, Delivery], rate: float) -> FedmeritError:
    sites = _diverged(uploads)
    names = ", ".join(sites[:NAMED_SITES]) + (", ..." if len(sites) > NAMED_SITES else "")
    return FedmeritError(
        f"Training diverged in round {number} at {len(sites)} of {len(uploads)} sites ({names}): "
        f"training.learning_rate = {rate:g} is too high. The round was dropped, and counts against "
        "no site. Lower the rate and repeat the command to go on."
    )


def _diverged(uploads: Mapping[str, Delivery]) -> list[str]:
    return [site for site, upload in uploads.items() if upload.problem == DIVERGED]
