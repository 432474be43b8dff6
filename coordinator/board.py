"""Where the round loop posts tasks and sites hand in their work."""

import logging
import threading
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from coordinator.bulletin import Bulletin
from coordinator.quorum import awaited
from coordinator.records import Delivery, Member
from coordinator.store import RunStore
from fedcore.errors import InvalidInput, OutOfTurn, Refused
from fedcore.logs import fields
from fedcore.model_store import ModelStore
from fedcore.reports import DeclineReason, Presence
from fedcore.settings import Settings
from fedcore.tasks import Claim, Task, TaskId
from fedcore.tensors import Blueprint, check_tensors

logger = logging.getLogger("fedmerit.board")

DECLINED: dict[DeclineReason, str] = {
    "cohort": "The site declined: too few sites take part.",
    "audits": "The site declined: it allows no more audits.",
    "recipe": "The site declined: the training is past its limits.",
}


class Board:
    """Real participants reach it through gRPC, and simulated ones directly."""

    def __init__(
        self, store: RunStore, models: ModelStore, bulletin: Bulletin, classes: int
    ) -> None:
        self._store, self._models, self._bulletin, self._classes = store, models, bulletin, classes
        self._changed = threading.Condition()
        self._open: dict[str, Task] = {}
        self._joined: set[str] = set()
        self._task_id: TaskId | None = None
        self.cohort = 0
        self._finished = False
        self._failure: BaseException | None = None

    # The round loop's side.

    def await_sites(self, settings: Settings) -> None:
        """Until enough sites have joined."""
        begun = self._store.latest_round() is not None
        with self._changed:
            while waiting := awaited(
                self._store.members().values(), self._joined, settings, begun=begun
            ):
                self._bulletin.post(phase="join", waiting_for=waiting)
                self._wait()
        self._bulletin.post(waiting_for=[])

    def collect(self, task_id: TaskId, tasks: Mapping[str, Task]) -> dict[str, Delivery]:
        """Sites that delivered before a restart are not asked again.

        A site that is shut out meanwhile has no delivery: its key may have been in other hands.
        """
        with self._changed:
            delivered, members = self._store.deliveries(task_id), self._store.members()
            asked = [site for site in tasks if members[site].takes_part and members[site].claim]
            self._task_id, self.cohort = task_id, len(asked)
            self._open = {site: tasks[site] for site in asked if site not in delivered}
            self._changed.notify_all()
            while self._open:
                self._bulletin.post(waiting_for=list(self._open))
                self._wait()
            return self._store.deliveries(task_id)

    def finish(self) -> None:
        with self._changed:
            self._finished = True
            self._changed.notify_all()

    def raise_if_abandoned(self) -> None:
        if self._failure:
            raise self._failure

    def _wait(self) -> None:
        self.raise_if_abandoned()
        self._changed.wait()
        self.raise_if_abandoned()

    # The roster's side.

    def amend(self, site: str, changes: dict[str, Any]) -> Member:
        """Change a member. If it no longer takes part, nothing waits for it."""
        with self._changed:
            self._store.update_members({site: changes})
            member = self._store.member(site)
            assert member
            if member.status != "active" and self._open and self._task_id:
                self._store.discard_delivery(site, self._task_id)
            if not (member.takes_part and member.claim):
                self._joined.discard(site)
                self._open.pop(site, None)
            self._changed.notify_all()
            return member

    def presence(self, member: Member) -> Presence:
        if member.left:
            return "left"
        if member.name in self._joined and member.takes_part:
            return "joined"
        return "enrolled" if member.fingerprint else "invited"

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
        with self._changed:
            self.admit(site)
            self.amend(site, {"claim": claim, "left": False, "reason": ""})
            self._joined.add(site)

    def leave(self, site: str) -> None:
        with self._changed:
            self.admit(site)
            self.amend(site, {"claim": None, "left": True, "reason": "It left the federation."})
        logger.info("%s left", site, extra=fields("site_left", site=site))

    def next_task(self, site: str, timeout: float) -> tuple[Task | None, bool]:
        """The site's task as soon as it has one, and whether the run is over."""
        with self._changed:
            self._changed.wait_for(
                lambda: site in self._open or self._finished or site not in self._joined, timeout
            )
            if self.admit(site).left:
                raise Refused(f"{site} has left the federation. Run join again to come back.")
            if site not in self._joined:
                raise OutOfTurn("Join before you ask for a task.")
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

    def decline(self, site: str, task_id: TaskId, reason: DeclineReason) -> None:
        self._close(site, task_id, Delivery(problem=DECLINED[reason]))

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
