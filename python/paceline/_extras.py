"""What to say where an optional package is absent."""

from importlib.util import find_spec


def require_vision(user: str, *packages: str) -> None:
    for package in packages:
        if find_spec(package) is None:
            raise ModuleNotFoundError(f"{user} needs {package}: pip install 'paceline[vision]'", name=package)
