"""A partner that has never seen the pretrained network takes part, over real gRPC."""

import json
import shutil

import fedmerit
from fedcore.stubs import coordinator_pb2 as wire
from tests.fedmerit.pretrained import tiny
from tests.integration import kit


def test_a_partner_gets_the_backbone_from_the_coordinator_and_sends_only_the_head(
    new_centre, tmp_path, monkeypatch
):
    monkeypatch.setenv("FEDMERIT_CACHE", str(cache := tmp_path / "cache"))
    tiny.save_timm(tmp_path / "net")
    seeds, own = (str(tiny.write_images(tmp_path / f"{n}.npz", n, seed=n)) for n in (30, 240))
    task = {"task.seed_data": [seeds], "task.test_data": seeds, "task.label": ""}
    model = {"model.name": str(tmp_path / "net"), "model.train": "head"}
    centre = new_centre(task | model | {"training.min_sites": 1, "training.epochs": 5})
    weights = centre.folder.backbone_file.read_bytes()
    centre.command("pack", "gan", "fed", "--out=gan")
    assert (centre.root / "gan/backbone.safetensors").read_bytes() == weights
    shutil.rmtree(cache / "backbones")

    centre.start()
    (puppet,) = centre.puppets("other")
    rest = puppet.stub.DownloadBackbone(wire.DownloadBackboneRequest(offset=100))
    assert b"".join(message.chunk.data for message in rest) == weights[100:]
    with kit.fails("UNIMPLEMENTED", "pretrained network"):  # as release 0.1.0 asks
        puppet.stub.GetFederation(wire.GetFederationRequest(protocol=1))
    centre.command("sites", "revoke", "fed", "other")
    centre.invite("north")
    centre.command("join", "north.invite", f"--data={own}")

    (kept,) = (cache / "backbones").glob("*.safetensors")
    assert kept.read_bytes() == weights
    site = centre.root / "north.site"
    sent = [json.loads(line) for line in (site / "sent.jsonl").read_text().splitlines()]
    sizes = [line["bytes"] for line in sent if line["what"].endswith("model")]
    assert len(sizes) == 3 and max(sizes) < len(weights) / 100
    assert json.loads((site / "result.json").read_text())["site"]["contribution"] == 1
    shutil.rmtree(cache)
    assert fedmerit.load_model(site / "model.safetensors").evaluate(seeds).accuracy > 0.8
