"""Runs llama.cpp's server until its standard input closes, so that it ends with the studio however that ends.

It reads its settings as one line of JSON, and prints its address once it is ready.
"""

import json
import os
import sys


def main() -> None:
    import xllamacpp

    settings = json.loads(sys.stdin.readline())
    params = xllamacpp.CommonParams()
    params.model.path, params.model_alias = settings["path"], {settings["model"]}
    params.n_ctx, params.n_predict = settings["context_tokens"], settings["reply_tokens"]
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = settings["threads"]
    params.cache_ram_mib = 512  # the arms of a replay take turns, and each finds its own prompt here
    params.api_keys = [settings["key"]]  # or any page or account on this machine could use the port
    params.offline, params.ui, params.endpoint_slots, params.verbosity = True, False, False, 1
    server = xllamacpp.Server(params)
    print(server.listening_address, flush=True)
    sys.stdin.read()
    os._exit(0)  # the server's own shutdown would wait for the reply that it is writing


if __name__ == "__main__":
    main()
