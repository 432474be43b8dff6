"""The `fedmerit` command."""

from fedmerit.cli.commands import (
    check,
    demo,
    export,
    init,
    join,
    listed_site,
    predict,
    report,
    run,
    serve,
    simulate,
    sites,
    statements,
    status,
)
from fedmerit.cli.entry import enter, new_app

app = new_app("Federated learning that tells a consortium what each member's data is worth.")
for command in (
    run.run,
    simulate.simulate,
    demo.demo,
    init.init,
    run.up,
    demo.down,
    sites.invite,
    status.status,
    report.report,
    statements.statements,
    join.join,
    join.leave,
    join.statement,
    statements.verify,
    serve.serve,
    serve.pack,
    serve.health,
    check.check,
    predict.predict,
    export.export,
):
    app.command()(command)
app.add_typer(sites.app, name="sites")
app.command(hidden=True)(listed_site.listed_site)


def main() -> None:
    enter(app)
