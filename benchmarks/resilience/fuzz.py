"""python -m benchmarks.resilience.fuzz WORK SECONDS: fuzz both readers. It needs atheris.

The first byte of an input chooses the reader. A crash, an input that takes over 5 seconds, or over
1 GB of memory ends it with an error, and leaves the input in WORK.
"""

import sys
from pathlib import Path

import atheris


def main() -> None:
    with atheris.instrument_imports(include=["fedcore", "coordinator"]):
        from benchmarks.resilience.readers import InviteReader, UploadReader

    work, seconds = Path(sys.argv[1]), int(sys.argv[2])
    upload, invite = UploadReader(work / "models"), InviteReader(work)
    readers = [upload.read_file, upload.read_stream, invite.read_file]
    (corpus := work / "corpus").mkdir(exist_ok=True)
    for number, example in enumerate([upload.file, upload.stream, invite.file]):
        (corpus / str(number)).write_bytes(bytes([number]) + example)

    def read(content: bytes) -> None:
        if content:
            readers[content[0] % len(readers)](content[1:])

    options = [f"-max_total_time={seconds}", "-timeout=5", "-rss_limit_mb=1024", "-max_len=8192"]
    atheris.Setup([sys.argv[0], *options, f"-artifact_prefix={work}/", str(corpus)], read)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
