"""A model gives a logit for each sample and class, so many classes leave room for few samples."""

MOST_LOGITS = 4_000_000  # of one model, on the seeds or on the generated samples


def most_of_a_class(classes: int) -> int:
    return max(1, MOST_LOGITS // classes**2)
