"""fedmerit run and up: a federation, or its centre, on this machine."""

import shlex

from fedcore.errors import InvalidInput
from fedcore.settings.file import load_settings
from fedcore.system.run_folder import RunFolder
from fedmerit.cli.following import concluding, follow, keep_answering
from fedmerit.cli.options import AsJson, Device, File, Folder, Out, TensorBoard
from fedmerit.launch.prepare import prepared, require_sites
from fedmerit.launch.services import running_services


def run(
    file: File,
    out: Out,
    as_json: AsJson = False,
    tensorboard: TensorBoard = None,
    device: Device = "auto",
) -> None:
    settings = require_sites(load_settings(file))
    with concluding(out, as_json=as_json) as conclude:
        with prepared(settings, out) as folder, running_services(folder) as services:
            report = follow(services, folder, tensorboard)
        conclude(report)


def up(
    path: Folder, as_json: AsJson = False, tensorboard: TensorBoard = None, device: Device = "auto"
) -> None:
    if not (file := RunFolder(path).federation_file).is_file():
        raise InvalidInput(f"{path} has no {file.name}. `fedmerit init` makes one.")
    with (
        concluding(path, as_json=as_json) as conclude,
        prepared(load_settings(file), path) as folder,
        running_services(folder) as services,
    ):
        network = folder.settings().network
        print(
            f"The coordinator listens on {network.bound('coordinator')}, and partners dial "
            f"{network.public_address}. Logs: {path / 'logs'}",
            flush=True,
        )
        conclude(follow(services, folder, tensorboard))
        keep_answering(services, folder, path, f"fedmerit down {shlex.quote(str(path))}")
