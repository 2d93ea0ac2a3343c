"""Take the fields of a stored document, each with the type that the format gives it."""

from typing import Any, Literal, TypeVar

import numpy as np

Scalar = TypeVar("Scalar", bool, int, float, str)
Document = dict[str, object]
ArrayKind = Literal["f", "i"]  # NumPy's letters for floats and whole numbers


class Fields:
    """One JSON object of a file. A field that is absent or of another type raises ValueError."""

    def __init__(self, stored: object) -> None:
        self._stored: dict[str, Any] = _checked("a part", stored, dict)

    def has(self, name: str) -> bool:
        """Tell whether a field is there and not null."""
        return self._stored.get(name) is not None

    def unchecked(self, name: str) -> Any:
        return self._stored.get(name)

    def value(self, name: str, kind: type[Scalar]) -> Scalar:
        return _scalar(name, self.unchecked(name), kind)

    def optional(self, name: str, kind: type[Scalar]) -> Scalar | None:
        return self.value(name, kind) if self.has(name) else None

    def values(self, name: str, kind: type[Scalar]) -> list[Scalar]:
        return [_scalar(name, item, kind) for item in self._list(name)]

    def array(self, name: str, kind: ArrayKind, ndim: int, *, finite: bool = True) -> np.ndarray:
        return _array(name, self.unchecked(name), kind, ndim, finite)

    def arrays(self, name: str, kind: ArrayKind, ndim: int) -> list[np.ndarray]:
        return [_array(name, item, kind, ndim, True) for item in self._list(name)]

    def part(self, name: str) -> "Fields":
        return Fields(_checked(name, self.unchecked(name), dict))

    def parts(self, name: str) -> list["Fields"]:
        return [Fields(_checked(name, item, dict)) for item in self._list(name)]

    def _list(self, name: str) -> list[object]:
        return _checked(name, self.unchecked(name), list)


def require(holds: object, subject: str) -> None:
    """Refuse a file whose parts contradict each other."""
    if not holds:
        raise ValueError(f"its {subject} do not fit the rest")


def are_indices(values: np.ndarray, limit: int) -> bool:
    return bool(((values >= 0) & (values < limit)).all())


def _checked(name: str, stored: object, kind: type) -> Any:
    if type(stored) is not kind:
        raise ValueError(f"{name} is {type(stored).__name__} in place of {kind.__name__}")
    return stored


def _scalar(name: str, stored: object, kind: type[Scalar]) -> Scalar:
    value = _checked(name, stored, kind)
    require(kind is not float or np.isfinite(value), name)
    return value


def _array(name: str, stored: object, kind: ArrayKind, ndim: int, finite: bool) -> np.ndarray:
    array = _checked(name, stored, np.ndarray)
    require(array.dtype.kind == kind and array.ndim == ndim, name)
    require(not finite or np.isfinite(array).all(), name)
    return array
