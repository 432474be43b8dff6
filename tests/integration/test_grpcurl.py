"""A client built from protos/ alone, exactly as docs/rpc.md shows it."""

import base64
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from fedcore.stubs import contribution_pb2, contribution_pb2_grpc
from tests.integration import kit

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not installed")
def test_the_documented_calls(centre):
    scorer = contribution_pb2_grpc.ContributionServiceStub(centre.channel("contribution"))
    model = scorer.DrawModel(contribution_pb2.DrawModelRequest()).sha256
    *_, last = scorer.PrepareExam(contribution_pb2.PrepareExamRequest(exam={"joint_model": model}))
    schema = centre.folder.schema()
    _, calls = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/rpc.md").read_text(), re.DOTALL)
    variables = {
        "TLS": str(centre.folder.tls / "operator"),
        "COORDINATOR": centre.network.address("coordinator"),
        "GAN": centre.network.address("gan"),
        "CLASS": max(zip(last.progress.sample_counts, schema.classes, strict=True))[1],
    }
    output = subprocess.check_output(["sh", "-ec", calls], cwd=ROOT, env=kit.PLAIN | variables)
    status, batch = json.loads(b"[" + output.replace(b"}\n{", b"},{") + b"]")
    assert status["status"]["phase"] == "PHASE_JOIN"
    assert batch["shape"] == [2, *schema.sample_shape]
    assert len(base64.b64decode(batch["data"])) == 2 * schema.sample_shape[0] * 4
