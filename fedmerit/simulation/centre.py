"""The three central services in this process, with sites and grading on a pool."""

from collections.abc import Callable

import torch

from contribution_service.core import Examiner, open_examiner
from coordinator.aggregation import weighted_mean
from coordinator.core import Coordinator
from coordinator.rounds import Aggregator
from fedcore.assessment import Assessor
from fedcore.background import in_background
from fedcore.cores import centre_threads, keep_freed_memory
from fedcore.folder import RunFolder
from fedcore.reports import Report, Update
from fedmerit.simulation.pool import Pool
from fedmerit.simulation.sites import play_sites
from gan_service.core import ExamWriter


def run_centre(
    folder: RunFolder,
    pool: Pool,
    on_update: Callable[[Update], None],
    aggregator: Aggregator | None,
    observe: Callable[[Examiner], Assessor],
) -> Report:
    coordinator = Coordinator(folder)
    settings, schema, models = coordinator.settings, coordinator.schema, coordinator.models
    owners_threads = torch.get_num_threads()  # this process may be a user's own
    torch.set_num_threads(centre_threads())
    keep_freed_memory()
    sites = in_background(lambda: play_sites(coordinator, pool))
    sites.add_done_callback(lambda done: coordinator.board.abandon(done.exception()))
    try:
        writer = ExamWriter(settings, schema, models, folder.cache("gan"))
        assessor = observe(open_examiner(settings, schema, models, writer, pool))
        outcome = in_background(lambda: coordinator.run(assessor, aggregator or weighted_mean))
        for update in coordinator.bulletin.watch():
            on_update(update)
        report = outcome.result()
        sites.result()
        return report
    except BaseException as error:
        coordinator.board.abandon(error)
        raise
    finally:
        torch.set_num_threads(owners_threads)
        coordinator.store.close()
