import sys

import pytest


def onnx_session(graph):
    """The export has run by now, so that much is tested on every Python."""
    if sys.version_info >= (3, 15):
        pytest.skip("onnxruntime has no build for this Python.")
    import onnxruntime

    return onnxruntime.InferenceSession(graph)
