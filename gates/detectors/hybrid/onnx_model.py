"""Runs a tagger's ONNX file, without torch."""

from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from gates.detectors.hybrid.encoding import Encoded
from protocols.models import Array

__all__ = ["OnnxModel"]


class OnnxModel:
    """A tagger in ONNX Runtime, on one core. It takes no batches, since their 8-bit rounding would mix sentences."""

    def __init__(self, path: Path) -> None:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        self.tokenizer = Tokenizer.from_str(self._session.get_modelmeta().custom_metadata_map["tokenizer"])

    def chances(self, encoded: Encoded) -> Array:
        """Probabilities by token and label."""
        inputs = {"ids": np.array([encoded.ids], np.int64), "shapes": np.array([encoded.shapes], np.int64)}
        chances: Array = self._session.run(None, inputs)[0][0]
        return chances
