"""A simulated round of many CIFAR-10 sites, against the loop that one would write in PyTorch."""

import statistics

import loky

from benchmarks.harness import print_table, verdict
from benchmarks.speed.plain_loop import plain_rounds
from benchmarks.speed.simulated import image_federation, new_parser, timed
from fedcore.system.cpu import process_environment, usable_cores

TARGET = 0.4


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--sites", type=int, default=20)
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3, help="that are timed")
    options = parser.parse_args()
    sites, samples, rounds = options.sites, options.samples, options.rounds

    # The loop gets a process of its own, with all cores and the workers' memory settings.
    with loky.ProcessPoolExecutor(1, env=process_environment(usable_cores())) as process:
        file = options.data / "cifar10-train.npz"
        plain = statistics.median(
            process.submit(plain_rounds, file, sites, samples, rounds).result()
        )

    screened = image_federation(options.data, sites, samples, rounds + 2)
    # The screen comes with an audit. It is in one more round, which is not timed, so it is short.
    screened["scoring"] |= {"audit_steps": 10, "samples_per_class": 0}
    unscreened = image_federation(options.data, sites, samples, rounds + 1)
    unscreened["scoring"] = {"rule": "none"}
    rows = [["Plain PyTorch loop", f"{plain:.2f}", "", ""]]
    for name, document in (("Default screen", screened), ('`rule = "none"`', unscreened)):
        document["model"] = {"name": "plain"}  # as the loop has
        document["training"]["holdout"] = 0  # the loop trains on every sample
        seconds = statistics.median(timed(document, options.work).rounds)
        target = f"≤ {TARGET}: {verdict(seconds <= TARGET * plain)}"
        rows.append([name, f"{seconds:.2f}", f"{seconds / plain:.2f}", target])
    print_table(
        f"Simulation of {sites} sites × {samples:,} CIFAR-10 images",
        ["", "Seconds a round", "Ratio", "Target"],
        rows,
    )


if __name__ == "__main__":
    main()
