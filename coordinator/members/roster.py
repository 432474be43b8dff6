"""Who belongs to the federation, and with which key."""

import logging
import threading
import time
from datetime import timedelta
from typing import Any

from coordinator.records import Member
from coordinator.rounds.task_queue import TaskQueue
from coordinator.store import RunStore
from fedcore.errors import InvalidInput, NotFound, OutOfTurn, Refused
from fedcore.messages.reports import SiteEntry
from fedcore.messages.tasks import MAX_SAMPLES
from fedcore.security.authority import Authority
from fedcore.security.certificates import Caller, PublicKey, fingerprint
from fedcore.security.identity import Identity
from fedcore.settings import MAX_SITES
from fedcore.settings.values import check_site_name
from fedcore.system.logs import fields

logger = logging.getLogger("fedmerit.roster")

MAX_INVITE_DAYS = 90
MAX_REASON = 500


class Roster:
    def __init__(
        self, store: RunStore, task_queue: TaskQueue, authority: Authority, certificate_days: float
    ) -> None:
        self._store, self._task_queue, self._authority = store, task_queue, authority
        self._lifetime = timedelta(days=certificate_days)
        # Of two who race with one invite, one must lose.
        self._lock = threading.RLock()

    # The operator's side.

    def sites(self) -> list[SiteEntry]:
        return [self._entry(member) for member in self._store.members().values()]

    def invite(self, site: str, days: float) -> Identity:
        """For a site that has enrolled, the invite replaces its key once it is used."""
        try:
            check_site_name(site)
        except ValueError as error:
            raise InvalidInput(f"{site[:100]!r} cannot be invited: {error}.") from None
        if not 0 < days <= MAX_INVITE_DAYS:
            raise InvalidInput(f"An invite lasts more than 0 and at most {MAX_INVITE_DAYS} days.")
        with self._lock:
            if not self._store.member(site):
                names = {name.casefold(): name for name in self._store.names()}
                if twin := names.get(site.casefold()):
                    raise InvalidInput(f"{site} differs only in letter case from the site {twin}.")
                if len(names) >= MAX_SITES:
                    raise InvalidInput(f"A federation has at most {MAX_SITES:,} sites.")
            self._change(site, "invited")
        return self._authority.issue("invite", site, timedelta(days=days))

    def exclude(self, site: str, reason: str) -> SiteEntry:
        """Unlike a site that is caught cheating, it keeps what it has earned."""
        with self._lock:
            if (member := self._member(site)).status != "active":
                raise OutOfTurn(f"{site} is already {member.status}.")
            return self._change(site, "excluded", status="excluded", reason=_worded(reason))

    def reinstate(self, site: str) -> SiteEntry:
        with self._lock:
            member, latest = self._member(site), self._store.latest_round()
            if member.status == "revoked":
                raise OutOfTurn(f"{site} is revoked. Send it a new invite.")
            if member.status == "active":
                raise OutOfTurn(f"{site} is not excluded.")
            # Its participant has stopped, so no round may wait for it until it joins again.
            return self._change(
                site,
                "reinstated",
                status="active",
                reason="",
                forfeited=False,
                claim=None,
                answerable_from=latest.number + 1 if latest else 1,
            )

    def revoke(self, site: str, reason: str) -> SiteEntry:
        """Its key and every invite made so far stop working."""
        with self._lock:
            member = self._member(site)
            return self._change(
                site,
                "revoked",
                status="revoked",
                reason=member.reason if member.forfeited else _worded(reason),
                invites_void_until=time.time(),
            )

    def agree(self, site: str, samples: int | None) -> SiteEntry:
        if samples is not None and not 1 <= samples <= MAX_SAMPLES:
            raise InvalidInput(f"An agreed count is from 1 to {MAX_SAMPLES:,}.")
        self._member(site)
        return self._change(site, "given an agreed count", agreed_samples=samples)

    # The sites' side.

    def check_invite(self, invite: Caller) -> Member:
        member = self._store.member(invite.name)
        if member is None or invite.issued <= member.invites_void_until:
            raise Refused(
                "This invite has been used or withdrawn. If you used it, run join with the same "
                "--state folder as then. If not, tell the operator and ask for a new one."
            )
        return member if member.status == "revoked" else self._task_queue.admit(invite.name)

    def enrol(self, invite: Caller, key: PublicKey) -> bytes:
        site, mark = invite.name, fingerprint(key)
        with self._lock:
            member = self._store.member(site)
            if member and member.fingerprint == mark:  # a repeat, whose answer was lost
                self._task_queue.admit(site)
            else:
                member = self.check_invite(invite)
                changes: dict[str, Any] = {"fingerprint": mark, "invites_void_until": time.time()}
                if member.status == "revoked" and member.forfeited:
                    changes["status"] = "excluded"  # a new key does not pardon a cheat
                elif member.status == "revoked":
                    changes |= {"status": "active", "reason": "", "claim": None}
                self._change(site, f"enrolled with the key {mark}", **changes)
        return self._authority.certify("site", site, key, self._lifetime)

    def recognise(self, caller: Caller, *, even_excluded: bool = False) -> str:
        """The site's name. Python's gRPC has no revocation lists, so every call comes here."""
        member = self._store.member(caller.name)
        if not (member and member.status == "excluded" and even_excluded):
            member = self._task_queue.admit(caller.name)
        if member.fingerprint != caller.fingerprint:
            raise Refused(
                f"{caller.name} has enrolled with another key. If that was not you, "
                "tell the operator."
            )
        return caller.name

    def renew(self, caller: Caller) -> bytes:
        return self._authority.certify("site", self.recognise(caller), caller.key, self._lifetime)

    def _member(self, site: str) -> Member:
        if member := self._store.member(site):
            return member
        raise NotFound(f"There is no site named {site[:100]!r}. `fedmerit sites list` names them.")

    def _change(self, site: str, deed: str, **changes: Any) -> SiteEntry:
        member = self._task_queue.amend(site, deed, changes)
        logger.info("%s was %s", site, deed, extra=fields("site_changed", site=site, **changes))
        return self._entry(member)

    def _entry(self, member: Member) -> SiteEntry:
        return SiteEntry(
            name=member.name,
            status=member.status,
            presence=self._task_queue.presence(member),
            reason=member.reason,
            fingerprint=member.fingerprint,
            samples_claimed=member.claim.samples if member.claim else 0,
            samples_agreed=member.agreed_samples,
        )


def _worded(reason: str) -> str:
    if len(reason) > MAX_REASON:
        raise InvalidInput(f"A reason has at most {MAX_REASON} characters.")
    return reason.strip() or "The operator gave no reason."
