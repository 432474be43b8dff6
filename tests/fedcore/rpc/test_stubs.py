from pathlib import Path

import fedcore.stubs
from protos.generate import generate


def test_the_stubs_are_those_of_the_protos(tmp_path):
    generate(tmp_path)
    kept = Path(fedcore.stubs.__file__).parent
    stale = [f.name for f in tmp_path.iterdir() if f.read_text() != (kept / f.name).read_text()]
    assert not stale, "Run `make protos`."
