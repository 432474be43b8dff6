"""Write the Python stubs: python protos/generate.py [FOLDER]."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

PROTOS = Path(__file__).parent


def generate(target: Path) -> None:
    sources = sorted(str(path.relative_to(PROTOS)) for path in PROTOS.rglob("*.proto"))
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with tempfile.TemporaryDirectory() as scratch:
        outputs = [f"--{kind}_out={scratch}" for kind in ("python", "grpc_python")]
        outputs.append(f"--mypy_out=quiet:{scratch}")
        subprocess.run(
            [sys.executable, "-m", "grpc_tools.protoc", "-I.", *outputs, *sources],
            cwd=PROTOS,
            env=os.environ | {"PATH": search_path},
            check=True,
        )
        for stub in Path(scratch, "fedmerit", "v1").iterdir():
            # The wire package is fedmerit.v1, but the services may not import `fedmerit`.
            text = stub.read_text().replace("from fedmerit.v1 import", "from fedcore.stubs import")
            (target / stub.name).write_text(text)


if __name__ == "__main__":
    generate(Path(sys.argv[1]) if len(sys.argv) > 1 else PROTOS.parent / "fedcore" / "stubs")
