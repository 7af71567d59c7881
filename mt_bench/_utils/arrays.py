"""Names for the array types used in annotations."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Tensor: TypeAlias = Any  # a TensorFlow tensor; naming the real type would import TensorFlow
