"""Names for columns and values that came without any."""


def made_up_names(width: int) -> tuple[str, ...]:
    return ("x",) if width == 1 else tuple([f"x{j}" for j in range(1, width + 1)])


def tidy(value: float) -> float:
    """A whole number without its point."""
    return int(value) if abs(value) < 2**53 and value == int(value) else value
