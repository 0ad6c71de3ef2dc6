"""The child process that is llama-server."""

import sys
from typing import Any

import xllamacpp

from freehold.ledger.events import Json
from freehold.processes.child import Parent


def main() -> None:
    parent = Parent()
    orders, params = parent.orders, xllamacpp.CommonParams()
    params.model.path = orders["weights"]
    params.n_parallel = orders["parallel"]
    params.n_ctx = orders["context"] * orders["parallel"]
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = orders["threads"]
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    # Without a key, any user of the machine and any page in a browser could use it.
    params.api_keys = [orders["key"]]
    params.ui = False
    params.sampling.temp = orders["temperature"]
    params.chat_template = orders["template"]
    cache = getattr(xllamacpp.ggml_type, f"GGML_TYPE_{orders['cache'].upper()}")
    params.cache_type_k = params.cache_type_v = cache
    _speculate(params, orders)
    gpu = _offload(params, orders["gpu"])
    params.mmproj.path = orders["projector"]
    params.mmproj_use_gpu = bool(gpu)
    # On a CPU, flash attention is slow late in a chat, but a quantised cache needs it.
    flash = "ENABLED" if orders["cache"] != "f16" else "AUTO" if gpu else "DISABLED"
    params.flash_attn_type = getattr(
        xllamacpp.llama_flash_attn_type, f"LLAMA_FLASH_ATTN_TYPE_{flash}"
    )
    if not gpu:
        params.n_ubatch = 128  # Attention scores take this times the window, for each head.
    # Freehold keeps other chats' prefixes itself, where it knows whose they are.
    params.cache_ram_mib = 0
    params.slot_save_path = orders["links"]
    # Each holds a recurrent model's whole state, and is saved with the slot. A request makes three.
    params.n_ctx_checkpoints = 4
    params.verbosity = 2
    server = xllamacpp.Server(params)
    parent.report(address=server.listening_address, gpu=gpu)
    parent.exit_watcher.join()


def _speculate(params: Any, orders: Json) -> None:
    kind = f"COMMON_SPECULATIVE_TYPE_{orders['speculation'].upper().replace('-', '_')}"
    params.speculative.types = [getattr(xllamacpp.common_speculative_type, kind)]
    draft = params.speculative.draft
    draft.mparams.path = orders["draft"]
    draft.cpuparams.n_threads = draft.cpuparams_batch.n_threads = orders["threads"]


def _offload(params: Any, wanted: bool | int) -> str | None:
    """Return the names of the GPUs that it will use. The usual wheel knows only Apple's."""
    gpus = [d["description"] for d in xllamacpp.get_device_info() if "GPU" in d["type"].name]
    if wanted is False:
        params.n_gpu_layers = params.speculative.draft.n_gpu_layers = 0
        return None
    if wanted is not True:
        if wanted >= len(gpus):
            sys.exit(f"The embedded engine sees no GPU number {wanted}.")
        params.main_gpu = wanted
        params.split_mode = xllamacpp.llama_split_mode.LLAMA_SPLIT_MODE_NONE
        return str(gpus[wanted])
    return ", ".join(gpus) or None


if __name__ == "__main__":
    main()
