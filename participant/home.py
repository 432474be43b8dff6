"""A site's own folder: its key, the record of what it sent, and its results."""

import json
import logging
import os
import shutil
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from fedcore.certificates import caller_of, load_key, new_key
from fedcore.errors import InvalidInput
from fedcore.folder import write_durably
from fedcore.identity import Identity
from fedcore.invite import Invite
from fedcore.logs import fields

logger = logging.getLogger("fedmerit.participant")


@dataclass(frozen=True)
class Home:
    root: Path
    invite: Invite

    @property
    def lock(self) -> Path:
        return self.root / "join.lock"

    @property
    def connected(self) -> Path:
        """Exists while the coordinator answers, for a health check to look at."""
        return self.root / "connected"

    @property
    def ledger(self) -> Path:
        return self.root / "sent.jsonl"

    @property
    def model_file(self) -> Path:
        return self.root / "model.safetensors"

    @property
    def result_file(self) -> Path:
        return self.root / "result.json"

    @property
    def keys(self) -> Path:
        """Each invite gets a key of its own, so a new invite leaves a leaked key behind."""
        return self.root / "keys" / f"{self.invite.holder.serial:x}"

    def key(self) -> bytes:
        """On disk before it is enrolled, so that a lost answer does not waste the invite."""
        path = self.keys / "tls.key"
        if not path.exists():
            write_durably(path, new_key())
        return path.read_bytes()

    def identity(self) -> Identity | None:
        """None until the site has enrolled."""
        if not (self.keys / "tls.crt").exists():
            return None
        identity = Identity.load(self.keys)
        try:
            if load_key(identity.key).public_key() == caller_of(identity.certificate).key:
                return identity
        except ValueError:
            pass
        raise InvalidInput(f"The key in {self.keys} is damaged. Ask the operator for a new invite.")

    def keep(self, certificate: str) -> Identity:
        identity = Identity(self.invite.identity.authority, certificate.encode(), self.key())
        identity.save(self.keys)
        for earlier in self.keys.parent.iterdir():
            if earlier != self.keys:
                shutil.rmtree(earlier)
        return identity

    def note_sending(self, what: str, **details: object) -> None:
        """Called before anything leaves, so the record may show too much but never too little."""
        entry = {"time": datetime.now(UTC).isoformat(timespec="seconds"), "what": what, **details}
        self.ledger.touch(mode=0o600)
        with self.ledger.open("a+b") as file:
            # A line that a crash cut short must not swallow this one.
            is_whole = not file.tell() or os.pread(file.fileno(), 1, file.tell() - 1) == b"\n"
            file.write((b"" if is_whole else b"\n") + json.dumps(entry).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
        words = ", ".join(f"{name} {value}" for name, value in details.items())
        logger.info("Sending %s: %s", what, words, extra=fields("sending", what=what, **details))

    def audits_sent(self) -> set[tuple[int, str]]:
        """The round and start model of each. A restart must not reset the cap on them."""
        audits = set()
        for line in self.ledger.read_text().splitlines() if self.ledger.exists() else []:
            try:
                entry = json.loads(line)
            except ValueError:  # cut short by a crash, so nothing was sent
                continue
            if entry["what"] == "audit model":
                audits.add((entry["round"], entry["start"]))
        return audits
