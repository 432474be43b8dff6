"""A federation on a pool of workers: the services' own cores, with no network between them."""

import logging
import uuid
from collections.abc import Callable
from concurrent.futures import Executor, as_completed
from contextlib import suppress
from functools import cache, lru_cache

import loky
import torch

from contribution_service.core import Examiner, open_examiner
from coordinator.aggregation import weighted_mean
from coordinator.board import Board
from coordinator.core import Coordinator
from coordinator.rounds import Aggregator
from fedcore.assessment import Assessor
from fedcore.background import in_background
from fedcore.cores import centre_threads, process_environment, threads_each, usable_cores
from fedcore.errors import InvalidInput
from fedcore.folder import RunFolder
from fedcore.reports import Report, Update
from fedcore.tasks import Claim, Task
from fedcore.tensors import Tensors, serialise
from fedmerit.rehearsal.behaviours import rehearse
from gan_service.core import ExamWriter
from participant.core import Performer

WARM_SECONDS = 60
Run = tuple[RunFolder, str]  # the token tells a new run from an earlier one in the same folder


def simulate(
    folder: RunFolder,
    on_update: Callable[[Update], None] = lambda update: None,
    *,
    aggregator: Aggregator = weighted_mean,
    observe: Callable[[Examiner], Assessor] = lambda examiner: examiner,
) -> Report:
    """With `aggregator` and `observe`, experiments can swap the mean and watch the scoring."""
    torch.set_num_threads(centre_threads())
    coordinator = Coordinator(folder)
    settings, schema, models = coordinator.settings, coordinator.schema, coordinator.models
    pool = loky.get_reusable_executor(
        min(usable_cores(), len(settings.sites)),
        timeout=WARM_SECONDS,
        # A worker grows by the data that it keeps, which loky would take for a leak.
        env=process_environment(threads_each(len(settings.sites)))
        | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"},
    )
    sites = in_background(lambda: _play_sites(coordinator, pool))
    sites.add_done_callback(lambda done: coordinator.board.abandon(done.exception()))
    try:
        writer = ExamWriter(settings, schema, models, folder.cache("gan"))
        examiner = open_examiner(settings, schema, models, writer)
        outcome = in_background(lambda: coordinator.run(observe(examiner), aggregator))
        for update in coordinator.bulletin.watch():
            on_update(update)
        report = outcome.result()
        sites.result()
        return report
    except BaseException as error:
        coordinator.board.abandon(error)
        pool.shutdown(kill_workers=True)
        raise
    finally:
        coordinator.store.close()


def _play_sites(coordinator: Coordinator, pool: Executor) -> None:
    run, board = (coordinator.folder, uuid.uuid4().hex), coordinator.board
    active = [
        name for name, member in coordinator.store.members().items() if member.status == "active"
    ]
    claims = dict(zip(active, pool.map(_claim, [run] * len(active), active), strict=True))
    for name, claim in claims.items():
        board.join(name, claim)
    while tasks := board.open_tasks():
        start = coordinator.models.read(next(iter(tasks.values())).start_model)
        # The longest jobs go first, so that no worker is left alone with one at the end.
        names = sorted(tasks, key=lambda name: -claims[name].samples)
        jobs = {pool.submit(_perform, run, name, tasks[name], start): name for name in names}
        for job in as_completed(jobs):
            _deliver(board, name := jobs.pop(job), tasks[name], job.result())


def _deliver(board: Board, name: str, task: Task, model: bytes) -> None:
    with suppress(InvalidInput):  # the board has recorded why, as it would for a real site
        board.deliver(name, task.id, [model], None)


def _claim(run: Run, name: str) -> Claim:
    return _sites_of(run)(name).claim()


def _perform(run: Run, name: str, task: Task, start: Tensors) -> bytes:
    return serialise(_sites_of(run)(name).perform(task, start))


@lru_cache(maxsize=1)
def _sites_of(run: Run) -> Callable[[str], Performer]:
    """A worker keeps the sites that it has loaded until it is given another run."""
    logging.getLogger("fedmerit.data").disabled = True  # the user was told when it was checked
    folder, _ = run
    settings = folder.settings()
    federation = settings.federation(folder.schema())
    return cache(lambda name: rehearse(folder, settings, name, federation))
