"""What the coordinator asks about the worth of the sites' data, and what it is told."""

from typing import Annotated

from pydantic import Field

from fedcore.messages.tasks import Count
from fedcore.record import Record


class SiteSummary(Record):
    """The safetensors file that a site sent, and the quality from its last audit of that data."""

    site: str
    summary: bytes
    credited_samples: Count
    quality: float | None = None
    quality_error: Annotated[float, Field(ge=0)] = 0.0


class Valuing(Record):
    """All the sites that take part, since their data examines each other's."""

    feature_map: bytes
    sites: list[SiteSummary]


class SiteWorth(Record):
    site: str
    # In clean, distinct rows, before those that other sites hold too are split with them.
    effective_samples: Annotated[float, Field(ge=0)]
    # Sites of one group hold some of the same rows: each of the others has this part of its own.
    sharing_group: str = ""
    shared_with_each: Annotated[float, Field(ge=0)] = 0.0
    # Its share by Shapley value, and that divided by its share of all effective samples. Only an
    # audit works them out.
    marginal: Annotated[float, Field(ge=0, le=1)] | None = None
    marginal_factor: Annotated[float, Field(ge=0)] = 1.0
    note: str = ""
