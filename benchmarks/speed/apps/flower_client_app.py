"""Flower's ClientApp. A SuperNode starts a new process for each message."""

from typing import Any

from flwr.app import Array, ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from benchmarks.speed.job import Job
from benchmarks.speed.site_work import SiteWork


def train(message: Any, context: Any) -> Any:
    job = Job.current()
    start = {name: array.numpy() for name, array in message.content["arrays"].items()}
    state = SiteWork(job, context.node_config["site"]).on_arrays(start)
    content = {
        "arrays": ArrayRecord({name: Array(array) for name, array in state.items()}),
        "metrics": MetricRecord({"num-examples": job.samples}),
    }
    return Message(RecordDict(content), reply_to=message)


app = ClientApp()
app.train()(train)
