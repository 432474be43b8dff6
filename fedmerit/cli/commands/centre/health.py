"""fedmerit health: whether one service answers."""

from typing import Annotated

import typer

from fedcore.errors import Unreachable
from fedcore.rpc.client import check_health
from fedcore.security.identity import Service
from fedcore.system.run_folder import RunFolder
from fedmerit.cli.options import Folder
from fedmerit.launch.operator_client import central_channel


def health(service: Annotated[Service, typer.Argument()], path: Folder) -> None:
    folder = RunFolder(path)
    address = folder.settings().network.local_address(service)
    with central_channel(folder, service, address, service) as channel:
        try:
            check_health(channel)
        except Unreachable:
            raise Unreachable(f"The {service} service does not answer on {address}.") from None
    print(f"The {service} service is answering on {address}.")
