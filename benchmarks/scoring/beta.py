"""What the published GAN draws with the published β, and with the default."""

import numpy as np
from PIL import Image

from benchmarks.harness import Bench, print_table
from benchmarks.scoring import published
from fedcore.messages.scoring import ExamOrder
from fedcore.models.store import ModelStore
from fedcore.samples import concatenate
from gan_service.core import ExamGenerator


def report(bench: Bench, values: tuple[float, ...] = (0.5, 1.0)) -> None:
    outcome = published.run(bench, "quantity", "audited")
    folder, joint = outcome.folder, outcome.rounds()[-1].model
    base, schema = folder.settings(), folder.schema()
    rows = []
    for beta in values:
        settings = base.model_copy(
            update={
                "scoring": base.scoring.model_copy(update={"rule": "basic"}),
                "gan": base.gan.model_copy(update={"beta": beta}),
            }
        )
        generator = ExamGenerator(
            settings, schema, ModelStore(folder.models, durable=True), bench.work / f"beta-{beta}"
        )
        *_, last = generator.train(ExamOrder(joint_model=joint))
        images = concatenate([generator.samples(name) for name in schema.classes]).features
        variety = f"{images.std(axis=0).mean():.0f}" if len(images) else "-"
        rows.append([beta, ", ".join(map(str, last.sample_counts)), variety])
        if len(images):
            shown = images[np.linspace(0, len(images) - 1, 24).astype(int)]
            Image.fromarray(np.concatenate(list(shown), axis=1)).save(
                bench.work / f"beta-{beta}.png"
            )
    header = ["β", "Accepted samples of each class", "Deviation of a pixel between samples, of 255"]
    print_table(
        f"The published GAN, guided by a joint model of {outcome.accuracy:.0f}%", header, rows
    )
