"""memchat: a multi-tenant chat backend with long-term memory."""

import os

__version__ = "0.1.0"

# Before numpy loads. Its BLAS threads spin after every small product, which doubles the CPU of a search.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Before ONNX Runtime loads. By default it reports to Microsoft, under an id that it keeps on disk.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
