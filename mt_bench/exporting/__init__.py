"""Writing a fitted model as an ONNX file, which predicts without mt-bench."""
