from pathlib import Path

from protos.generate import generate

STUBS = Path(__file__).parents[2] / "fedcore" / "stubs"


def test_the_stubs_are_those_of_the_protos(tmp_path):
    generate(tmp_path)
    fresh, committed = (
        {path.name: path.read_text() for path in folder.glob("*_pb2*")}
        for folder in (tmp_path, STUBS)
    )
    assert fresh and fresh == committed
