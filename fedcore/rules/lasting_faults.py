"""Whether a site's refusals are more than bad luck, however long the run.

Suppose that an honest site is refused in at most `HONEST_RATE` of its rounds, whatever came before.
The likelihood ratio of `FAULTY_RATE` against that is then a supermartingale, which ever reaches
1/a with probability at most a (Ville's inequality). A fault can begin in any round, so the test
that starts in round k gets the part 1/(k(k+1)) of `FALSE_ALARM_RATE`. Those parts sum to 1.
"""

import math
from collections.abc import Collection

HONEST_RATE = 0.01
FAULTY_RATE = 0.5
# For one site, over a whole run.
FALSE_ALARM_RATE = 0.0001


def lasting_since(refused: Collection[int], first: int) -> int | None:
    """The round from which the `refused` ones, counted from round `first`, are too many."""
    for_refused = math.log(FAULTY_RATE / HONEST_RATE)
    for_other = math.log((1 - FAULTY_RATE) / (1 - HONEST_RATE))
    rounds = sorted(set(refused))
    for index, start in enumerate(rounds):
        times, place = len(rounds) - index, start - first + 1
        evidence = times * for_refused + (rounds[-1] - start + 1 - times) * for_other
        if evidence >= math.log(place * (place + 1) / FALSE_ALARM_RATE):
            return start
    return None
