"""The server's memory during a large upload and download. Run: python -m bench.upload"""

import tempfile
from contextlib import closing
from pathlib import Path

import psutil

from tests.support.installation import Installation, table
from tests.support.model import ScriptedModel

MIB = 500


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(ScriptedModel()) as model,
        closing(Installation(Path(folder, "home"), table(model))) as freehold,
        Path(folder, "large").open("w+b") as large,
    ):
        large.truncate(MIB << 20)
        user, process = freehold.start().user(), Path(f"/proc/{freehold.process.pid}")
        before = psutil.Process(freehold.process.pid).memory_info().rss

        def peak_growth() -> str:
            peak = int((process / "status").read_text().split("VmHWM:")[1].split()[0]) << 10
            return f"{(peak - before) / (1 << 20):.0f} MiB"

        file = user.upload("large", large)
        print(f"Peak memory added by an upload of {MIB} MiB: {peak_growth()}")
        with user.stream("GET", f"/api/files/{file['id']}/content") as download:
            assert sum(map(len, download.iter_bytes())) == MIB << 20
        print(f"And with its download: {peak_growth()}")


if __name__ == "__main__":
    main()
