"""fedmerit export: a trained model as ONNX."""
