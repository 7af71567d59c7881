"""Loading TensorFlow: late, quietly and on one thread."""

import functools
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


@contextmanager
def silenced() -> Iterator[None]:
    """Drop what native code writes to standard error; no setting silences TensorFlow's start-up lines."""
    sys.stderr.flush()
    saved = os.dup(2)
    sink = os.open(os.devnull, os.O_WRONLY)
    try:
        os.dup2(sink, 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
        os.close(sink)


@functools.cache
def tensorflow() -> Any:
    """Import TensorFlow. If the program has done so already, its settings are left alone."""
    if "tensorflow" in sys.modules:
        return sys.modules["tensorflow"]
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with silenced():
        import tensorflow as tf

        # These matrices are too small to gain from threads or a GPU, and one thread repeats exactly.
        with suppress(RuntimeError):
            tf.config.threading.set_intra_op_parallelism_threads(1)
            tf.config.threading.set_inter_op_parallelism_threads(1)
            tf.config.set_visible_devices([], "GPU")
        tf.constant(0.0)  # the first operation starts the runtime, which writes its own lines
    tf.get_logger().setLevel(logging.ERROR)
    return tf
