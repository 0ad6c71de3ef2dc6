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
    params.n_parallel = 1
    params.cache_ram_mib = 1024
    params.verbosity = 2
    server = xllamacpp.Server(params)
    parent.report(address=server.listening_address)
    parent.lifeline.join()


if __name__ == "__main__":
    main()
