"""What to say where an optional package is absent."""

from importlib.util import find_spec


def require_vision(user: str, *packages: str) -> None:
    """The advice names the packages themselves, which works however Paceline was installed."""
    if absent := [package for package in packages if find_spec(package) is None]:
        raise ModuleNotFoundError(
            f"{user} needs the extra paceline[vision]; install what is missing with: pip install {' '.join(absent)}",
            name=absent[0],
        )
