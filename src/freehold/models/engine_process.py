"""The child process that is llama-server."""

import xllamacpp

from freehold.models.child import Parent


def main() -> None:
    parent = Parent()
    params = xllamacpp.CommonParams()
    params.model.path = parent.orders["weights"]
    params.n_ctx = parent.orders["context"]
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = parent.orders["threads"]
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    # Without a key, any user of the machine and any page in a browser could use it.
    params.api_keys = [parent.orders["key"]]
    params.ui = False
    params.sampling.temp = parent.orders["temperature"]
    params.chat_template = parent.orders["template"]
    params.cache_type_k = params.cache_type_v = getattr(xllamacpp.ggml_type, parent.orders["cache"])
    speculation = getattr(xllamacpp.common_speculative_type, parent.orders["speculation"])
    params.speculative.types = [speculation]
    flash_attention = parent.orders["flash_attention"]
    params.flash_attn_type = getattr(xllamacpp.llama_flash_attn_type, flash_attention)
    params.n_ubatch = 128  # Attention scores take this times the window in memory, for each head.
    # Freehold keeps other chats' prefixes itself, where it knows whose they are.
    params.n_parallel = 1
    params.cache_ram_mib = 0
    params.slot_save_path = parent.orders["links"]
    # Each holds a recurrent model's whole state, and is saved with the slot. A request makes three.
    params.n_ctx_checkpoints = 4
    params.verbosity = 2
    server = xllamacpp.Server(params)
    parent.report(address=server.listening_address)
    parent.lifeline.join()


if __name__ == "__main__":
    main()
