"""The child process that fetches one small model, and runs it on each line that it is sent."""

import base64
import ctypes
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import orjson
from filelock import FileLock
from tokenizers import Tokenizer

from freehold.processes.child import Parent

_MAX_THREADS = 8


def _fetch(repository: str, revision: str, max_tokens: int, folder: Path) -> None:
    from huggingface_hub import hf_hub_download

    from freehold.search import bert

    draft = folder.with_suffix(".download")
    for name in bert.SOURCES:
        if not (draft / name).exists():
            hf_hub_download(repository, name, revision=revision, local_dir=draft)
    bert.convert(draft, draft / "model.onnx", max_tokens)
    (draft / "model.safetensors").unlink()
    shutil.rmtree(draft / ".cache", ignore_errors=True)
    draft.replace(folder)


def main() -> None:
    parent = Parent(converses=True)
    orders = parent.orders
    folder = Path(orders["folder"])
    try:
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                _fetch(orders["repository"], orders["revision"], orders["max_tokens"], folder)
    except OSError as error:
        parent.report(failed=" ".join(str(error.__cause__ or error).split())[:300])
        return
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "model.onnx", options, ["CPUExecutionProvider"])
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(orders["max_tokens"])
    # glibc would keep the 100 MB that parsing a large vocabulary takes for a moment.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)

    # One sequence to a thread: nothing is padded, and no result depends on its neighbours.
    def encode(given: str | list[str]) -> np.ndarray:
        tokens = (
            tokenizer.encode(given)
            if isinstance(given, str)
            else tokenizer.encode(given[0], given[1])
        )
        inputs = {
            "word": tokens.ids,
            "position": range(len(tokens.ids)),
            "token_type": tokens.type_ids,
        }
        arrays = {name: np.array([values], np.int64) for name, values in inputs.items()}
        return np.asarray(session.run(None, arrays)[0][0])

    parent.report(ready=True)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
        for line in sys.stdin:
            rows = np.stack([*pool.map(encode, orjson.loads(line))])
            parent.report(rows=base64.b64encode(rows.astype(np.float32).tobytes()).decode())


if __name__ == "__main__":
    main()
