"""The embedder, the judge, the reranker, and their export to ONNX."""
