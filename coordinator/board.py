"""Where the round loop posts tasks and sites hand in their work."""

import threading
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from coordinator.bulletin import Bulletin
from coordinator.records import Delivery, Member
from coordinator.store import RunStore
from fedcore.errors import InvalidInput, OutOfTurn, Refused
from fedcore.model_store import ModelStore
from fedcore.tasks import Claim, Task, TaskId
from fedcore.tensors import Blueprint, check_tensors


class Board:
    """Real participants reach it through gRPC, and simulated ones directly."""

    def __init__(
        self, store: RunStore, models: ModelStore, bulletin: Bulletin, classes: int
    ) -> None:
        self._store, self._models, self._bulletin, self._classes = store, models, bulletin, classes
        self._changed = threading.Condition()
        self._open: dict[str, Task] = {}
        self._joined: set[str] = set()
        self._finished = False
        self._failure: BaseException | None = None

    # The round loop's side.

    def await_sites(self) -> None:
        """Until every active member has joined."""
        with self._changed:
            active = {
                name for name, member in self._store.members().items() if member.status == "active"
            }
            while absent := active - self._joined:
                self._bulletin.post(phase="join", waiting_for=sorted(absent))
                self._wait()

    def collect(self, task_id: TaskId, tasks: Mapping[str, Task]) -> dict[str, Delivery]:
        """Sites that delivered before a restart are not asked again."""
        with self._changed:
            delivered = self._store.deliveries(task_id)
            self._open = {site: task for site, task in tasks.items() if site not in delivered}
            self._changed.notify_all()
            while self._open:
                self._bulletin.post(waiting_for=list(self._open))
                self._wait()
        return self._store.deliveries(task_id)

    def finish(self) -> None:
        with self._changed:
            self._finished = True
            self._changed.notify_all()

    def _wait(self) -> None:
        if not self._failure:
            self._changed.wait()
        if self._failure:
            raise self._failure

    # The sites' side.

    def abandon(self, failure: BaseException | None) -> None:
        """The sites will never answer, so the round loop raises `failure` instead of waiting."""
        with self._changed:
            self._failure = self._failure or failure
            self._changed.notify_all()

    def admit(self, site: str) -> Member:
        member = self._store.member(site)
        if member is None:
            raise Refused(f"{site} is not a site of this federation.")
        if member.status != "active":
            raise Refused(f"{site} is {member.status}. {member.reason}".strip())
        return member

    def join(self, site: str, claim: Claim) -> None:
        self.admit(site)
        if len(claim.label_counts) != self._classes or not any(claim.label_counts):
            raise InvalidInput(f"A claim needs {self._classes} label counts, not all zero.")
        if claim.distinct_samples > claim.samples:
            raise InvalidInput("A claim cannot have more distinct samples than samples.")
        self._store.update_members({site: {"claim": claim}})
        with self._changed:
            self._joined.add(site)
            self._changed.notify_all()

    def next_task(self, site: str, timeout: float) -> tuple[Task | None, bool]:
        """The site's task as soon as it has one, and whether the run is over."""
        with self._changed:
            self.admit(site)
            if site not in self._joined:
                raise OutOfTurn("Join before you ask for a task.")
            self._changed.wait_for(lambda: site in self._open or self._finished, timeout)
            self.admit(site)
            return self._open.get(site), self._finished

    def open_tasks(self) -> dict[str, Task]:
        """All tasks, as soon as there are any. Empty when the run is over."""
        with self._changed:
            while not (self._open or self._finished):
                self._wait()
            return dict(self._open)

    def start_model(self, site: str, task_id: TaskId) -> Path:
        return self._models.path(self._task(site, task_id).start_model)

    def has_delivered(self, site: str, task_id: TaskId, sha256: str) -> bool:
        """True for a repeat of an upload whose answer was lost."""
        self.admit(site)
        with self._changed:
            if site in self._open and self._open[site].id == task_id:
                return False
        return self._store.deliveries(task_id).get(site) == Delivery(model=sha256)

    def deliver(
        self, site: str, task_id: TaskId, chunks: Iterable[bytes], sha256: str | None
    ) -> None:
        """A model that could not be averaged is refused, and ends the task."""
        blueprint = Blueprint.of(self.start_model(site, task_id))
        try:
            model = self._models.receive(chunks, sha256, partial(check_tensors, blueprint))
        except InvalidInput as error:
            self._close(site, task_id, Delivery(problem=str(error)))
            raise
        self._close(site, task_id, Delivery(model=model))

    def _task(self, site: str, task_id: TaskId) -> Task:
        self.admit(site)
        task = self._open.get(site)
        if task is None or task.id != task_id:
            raise OutOfTurn(
                f"The {task_id.kind} task of round {task_id.round} is not open for {site}."
            )
        return task

    def _close(self, site: str, task_id: TaskId, delivery: Delivery) -> None:
        with self._changed:
            self._task(site, task_id)
            self._store.save_delivery(site, task_id, delivery)
            del self._open[site]
            self._changed.notify_all()
