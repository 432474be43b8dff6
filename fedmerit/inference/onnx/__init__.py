"""A trained model as ONNX, which can take raw columns."""

from fedcore.errors import InvalidInput

try:
    import onnx  # noqa: F401
    import onnxscript  # noqa: F401  (torch's exporter needs it)
except ImportError:
    raise InvalidInput(
        "Export needs onnx and onnxscript. In fedmerit's folder, run: pip install '.[export]'"
    ) from None
