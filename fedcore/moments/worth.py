"""What the centre found a site's rows to be worth, in numbers and in words."""

from fedcore.record import Record

NOTABLE = 0.05  # a smaller loss gets no sentence


class Worth(Record):
    """effective = (rows − repeated − shared ÷ holders) × label_factor."""

    rows: int
    effective: float
    repeated: float = 0.0
    shared: float = 0.0  # of the rows that are no repeats
    other_holders: int = 0
    agreement: float | None = None  # 1 is usual, 0 is guessing, None cannot be told
    agreement_error: float | None = None
    label_factor: float = 1.0
    failed_exam: bool = False
    understated_repeats: bool = False  # the centre found more than the site's client reported
    refusal: str = ""


def sentences(worth: Worth) -> list[str]:
    """Why a site's effective samples are fewer than its rows. No other site is named."""
    if worth.refusal:
        return [f"{worth.refusal} Its rows earn nothing until it sends a sound one."]
    found, rows = [], f"{worth.rows:,} rows"
    if worth.repeated > NOTABLE * worth.rows:
        found.append(
            f"About {about(worth.repeated, worth.rows)} of its {rows} repeat others or were made "
            "from them. That is no offence, but they earn nothing."
        )
    if worth.understated_repeats:
        found.append("Its summary shows many more repeats than its client reported.")
    if worth.other_holders:
        others = "another site" if worth.other_holders == 1 else "other sites"
        found.append(
            f"It shares about {about(worth.shared, worth.rows)} rows with {others}. "
            "Those rows are paid once, and their holders split the pay."
        )
    if worth.label_factor < 1 - NOTABLE:
        counts = f"so each row counts {worth.label_factor:.0%}"
        if worth.failed_exam:
            found.append(f"Its audit model did far worse than those of smaller sites, {counts}.")
        else:
            found.append(
                f"Its labels agree with the other members' data {max(worth.agreement or 0, 0):.0%} "
                f"as well as usual, {counts}. Wrong labels, made-up rows and columns that were "
                "joined to the wrong rows all have this effect."
            )
    return found


def about(part: float, whole: int) -> str:
    """Rounded to the precision of such an estimate, but never up to the whole."""
    digits = 2 - len(str(round(min(part, whole - part))))
    return f"{round(round(part, digits)):,}"
