"""A site's refused uploads and audit models, and the words for them."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from fedcore.text import counted


class Refusal(NamedTuple):
    round: int
    in_audit: bool
    fault: str
    detail: str


def describe_evidence(refusals: Sequence[Refusal]) -> str:
    sentences = describe_uploads(refusals)
    if audits := [one for one in refusals if one.in_audit]:
        again = any(one.fault == audits[-1].fault and not one.in_audit for one in refusals)
        sentences.append(
            "Its audit model had the same fault."
            if again
            else f"Its audit model {audits[-1].detail}."
        )
    return " ".join(sentences)


def describe_uploads(refusals: Sequence[Refusal]) -> list[str]:
    """A sentence for each kind of fault in a round's upload, the commonest first."""
    uploads = [one for one in refusals if not one.in_audit]
    details = {one.fault: one.detail for one in uploads}
    return [
        f"In {counted(times, 'round')} its upload {details[fault]}."
        for fault, times in Counter(one.fault for one in uploads).most_common()
    ]
