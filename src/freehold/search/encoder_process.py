"""The child process that fetches one small model, and runs it on each line that it is sent."""

import base64
import ctypes
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from freehold.ledger.events import Json
from freehold.processes.child import Parent
from freehold.processes.download import DownloadFailed, build_once, download_files
from freehold.processes.on_demand import serve

_MAX_THREADS = 8


def _build(orders: Json, staging: Path) -> Path:
    from freehold.search import bert

    download_files(orders["repository"], orders["revision"], bert.SOURCES, staging)
    bert.convert(staging, staging / "model.onnx", orders["max_tokens"])
    (staging / "model.safetensors").unlink()
    shutil.rmtree(staging / ".cache", ignore_errors=True)
    return staging


def main() -> None:
    parent = Parent(keeps_stdin_open=True)
    orders = parent.orders
    folder = Path(orders["folder"])
    try:
        build_once(folder, partial(_build, orders))
    except DownloadFailed as error:
        parent.report(failed=error.reason)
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

    # Each thread encodes one sequence, so nothing is padded and no result depends on its batch.
    def encode(given: str | list[str]) -> np.ndarray:
        first, second = (given, None) if isinstance(given, str) else given
        tokens = tokenizer.encode(first, second)
        inputs = {
            "word": tokens.ids,
            "position": range(len(tokens.ids)),
            "token_type": tokens.type_ids,
        }
        arrays = {name: np.array([values], np.int64) for name, values in inputs.items()}
        return np.asarray(session.run(None, arrays)[0][0])

    def answer(request: Json) -> Json:
        rows = np.stack([*pool.map(encode, request["inputs"])])
        return {"rows": base64.b64encode(rows.astype(np.float32).tobytes()).decode()}

    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
        serve(parent, answer)


if __name__ == "__main__":
    main()
