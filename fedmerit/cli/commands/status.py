"""fedmerit status. While the coordinator runs, it imports little more than gRPC."""

import json
from datetime import UTC, datetime

from fedcore.rpc.fields import record_fields
from fedcore.system.run_folder import RunFolder
from fedcore.text import printable
from fedmerit.cli.options import AsJson, Folder
from fedmerit.cli.site_table import site_table
from fedmerit.cli.status_line import activity
from fedmerit.launch.operator_client import operator_client


def status(path: Folder, as_json: AsJson = False) -> None:
    with operator_client(RunFolder(path)) as operator:
        now, sites = record_fields(operator.status()), list(map(record_fields, operator.sites()))
    if as_json:
        print(json.dumps({"running": operator.is_running, **now, "sites": sites}, indent=2))
        return
    stopped = "" if operator.is_running else ". The coordinator is not running."
    print(activity(now, most_names=20) + stopped)
    if deadline := now.get("deadline"):
        print(f"The deadline is {datetime.fromtimestamp(deadline, UTC):%Y-%m-%d %H:%M:%S} UTC.")
    if now["error"]:
        print(printable(now["error"]))
    print(f"\n{site_table(sites)}")
