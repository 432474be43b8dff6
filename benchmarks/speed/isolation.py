"""Peers look outward by default, so everything runs where there is only loopback."""

import os
import shutil
import socket
import subprocess
import sys

NO_TELEMETRY = {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}
INSIDE_VARIABLE = "SPEED_BENCHMARK_ISOLATED"


def isolate() -> None:
    """Start this program again in a network namespace of its own, unless it is in one."""
    if INSIDE_VARIABLE not in os.environ:
        if not (shutil.which("unshare") and shutil.which("ip")):
            sys.exit("The benchmark needs Linux, with `unshare` (util-linux) and `ip` (iproute2).")
        kept = {key: value for key, value in os.environ.items() if "_proxy" not in key.lower()}
        privilege = ["--map-root-user"] if os.geteuid() else []
        command = ["unshare", "--net", *privilege, sys.executable, *sys.orig_argv[1:]]
        os.execvpe("unshare", command, kept | {INSIDE_VARIABLE: "1"})
    require_isolation()
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def require_isolation() -> None:
    if others := [name for _, name in socket.if_nameindex() if name != "lo"]:
        sys.exit(f"The benchmark runs only where there is just loopback, but found {others}.")
