"""After a simulated run, the sites measure their gains on the pool."""

from collections.abc import Mapping
from functools import partial

from coordinator.core import Coordinator
from coordinator.holdouts.gains import Gains
from fedcore.messages.gain import GainTask
from fedcore.models.tensors import Tensors, map_tensors
from fedcore.samples import Samples
from fedcore.system.progress import tracked
from fedcore.system.workers import Job, SharedValue
from fedmerit.simulation.attacks.behaviours import SiteFactory
from fedmerit.simulation.attacks.site_plans import SitePlan
from fedmerit.simulation.pool import Pool
from participant.gain import Findings
from participant.gain_files import GainFiles


def measure_gains(
    coordinator: Coordinator, pool: Pool, sites: Mapping[str, Job], threads: int
) -> None:
    """`sites` has what each site's jobs begin with: its factory, plan and samples."""
    gains, members, listed = (
        Gains(coordinator),
        coordinator.store.members(),
        coordinator.settings.sites,
    )
    claims = {
        site.name: claim
        for site in listed
        if site.measure_gain
        and site.name in sites
        and members[site.name].takes_part
        and (claim := members[site.name].claim)
        and claim.holdout_samples
    }
    tasks = {name: gains.task(name) for name in claims}
    files = {name: GainFiles(coordinator.folder.results_of(name)) for name in claims}
    found = {name: files[name].known(tasks[name], claims[name]) for name in claims}
    names = sorted(
        (name for name in claims if not found[name]), key=lambda name: -claims[name].samples
    )
    if names:
        task, federation = tasks[names[0]], coordinator.federation
        models = [
            SharedValue(partial(map_tensors, coordinator.models.path(model)))
            for model in (task.first_model, task.joint_model)
        ]
        jobs = [(*sites[name], tasks[name], *models) for name in names]
        done = pool.as_completed(_measure, jobs, threads)
        for index, findings in tracked(done, "Measuring the sites' gains", len(jobs)):
            name = names[index]
            found[name] = files[name].save(findings, tasks[name], claims[name], federation)
    if shared := {
        site.name: own.shared
        for site in listed
        if site.share_gain and (own := found.get(site.name))
    }:
        gains.share(shared)


def _measure(
    factory: SiteFactory,
    plan: SitePlan,
    samples: Samples,
    task: GainTask,
    first: Tensors,
    joint: Tensors,
) -> Findings:
    return factory.build(plan, samples, lambda task, start: start).measure_gain(task, first, joint)
