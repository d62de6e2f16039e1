"""The embedder, the judge, the reranker, and their export to ONNX."""

import os

# ONNX Runtime reports to Microsoft unless it finds this when it loads. Its API's switch comes too late for that.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
