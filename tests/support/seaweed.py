"""A real SeaweedFS, speaking S3 on loopback."""

import json
import subprocess
from pathlib import Path

from tests.support.installation import eventually, free_port

WEED = Path(__file__).parents[2] / ".tools/servers/bin/weed"
BUCKETS = {"household": "household-key", "own": "own-key"}


class Seaweed:
    def __init__(self, folder):
        identities = [
            {
                "name": bucket,
                "credentials": [{"accessKey": key, "secretKey": f"{key}-secret"}],
                "actions": [f"{action}:{bucket}" for action in ("Read", "Write", "List")],
            }
            for bucket, key in BUCKETS.items()
        ]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        ports = {
            f"{part}.port{kind}": free_port()
            for part in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        }
        self.url = f"http://127.0.0.1:{ports['s3.port']}"
        options = [
            f"-dir={folder}",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-s3",
            "-s3.config=s3.json",
        ]
        options += ["-s3.port.iceberg=0", "-master.telemetry=false", "-master.raftHashicorp"]
        options += ["-master.volumeSizeLimitMB=256", "-volume.max=40", "-volume.minFreeSpace=0"]
        with (folder / "log").open("w") as log:
            command = [
                WEED,
                "server",
                *options,
                *(f"-{name}={port}" for name, port in ports.items()),
            ]
            self._process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        eventually(lambda: "Start Seaweed S3 API Server" in (folder / "log").read_text(), 120)
        master = f"-master=127.0.0.1:{ports['master.port']}.{ports['master.port.grpc']}"
        create = "".join(f"s3.bucket.create -name {bucket}\n" for bucket in BUCKETS)
        subprocess.run(
            [WEED, "shell", master], input=create, text=True, capture_output=True, check=True
        )

    def close(self):
        self._process.kill()
        self._process.wait()


def bucket_table(name, url, bucket):
    """Its secrets come from `ENVIRONMENT`."""
    secrets = f'access_key = {{ env = "{bucket}_id" }}\nsecret_key = {{ env = "{bucket}_secret" }}'
    return f'[library.{name}]\nurl = "{url}"\nbucket = "{bucket}"\n{secrets}\n'


ENVIRONMENT = {f"{bucket}_id": key for bucket, key in BUCKETS.items()}
ENVIRONMENT |= {f"{bucket}_secret": f"{key}-secret" for bucket, key in BUCKETS.items()}
