"""The entry point of the participant binary: only the commands that a partner needs."""

from fedmerit.cli.commands import check, join, statements
from fedmerit.cli.entry import enter, new_app

app = new_app("Take part in a fedmerit federation.")
for command in (join.join, join.leave, join.statement, statements.verify, check.check):
    app.command()(command)

if __name__ == "__main__":
    enter(app)
