"""What `join` says about the site's holdout and its gain."""

from collections.abc import Iterator

from fedcore.messages.tasks import FEWEST_HELD, Claim
from fedcore.text import counted, printable
from participant.client import Participant
from participant.gain_client import find_gain, share_gain
from participant.gain_files import GainFiles, OwnGain


def show_gain(participant: Participant, *, is_shared: bool) -> None:
    files = GainFiles(participant.connection.folder.root)
    if not (own := find_gain(participant, files)):
        print(
            f"Your gain was not measured. A holdout would have had fewer than {FEWEST_HELD} "
            "distinct samples, so you trained on all of them."
        )
        return
    print(*map(printable, _gain_lines(own, files)), sep="\n", flush=True)
    if is_shared:
        share_gain(participant.connection, own.shared)
    print("The report now shows your gain." if is_shared else "None of this has left your site.")


def holdout_lines(claim: Claim, *, shares_gain: bool) -> Iterator[str]:
    """For a dry run's list of what would be sent."""
    if claim.holdout_samples:
        held = counted(claim.holdout_samples, "sample")
        yield f"  each round: sums of the joint model's answers on a holdout of {held}"
        if shares_gain:
            yield "  at the end: how the joint model and one trained alone do on that holdout"


def _gain_lines(own: OwnGain, files: GainFiles) -> Iterator[str]:
    yield f"Your gain, on your holdout of {counted(own.samples, 'sample')}: {own.verdict}."
    for name, one in own.comparisons.items():
        yield f"  {name}: {one.joint:.3f} joint - {one.alone:.3f} alone = {one.in_words}"
    yield f"Gain: {files.gain_file}"
    if own.fine_tuned:
        yield f"A copy that was fine-tuned on your data did better: {files.fine_tuned_file}"
    else:
        yield "A copy that was fine-tuned on your data was not clearly better, and was not kept."
