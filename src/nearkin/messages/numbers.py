"""Write numbers for reading."""


def cell_text(value: object) -> str:
    """Write a cell for reading. A gap is empty, and a float keeps about six digits."""
    if isinstance(value, float):
        return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.6g}"
    return "" if value is None else str(value)
