import importlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]


def absent(what):
    """Skips the test, or fails it in CI, where everything should be there."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is absent")
    pytest.skip(f"{what} is absent", allow_module_level=True)


def need(package):
    try:
        return importlib.import_module(package)
    except ImportError:
        absent(f"the package {package}")


def shared(name):
    path = ROOT.parent / "shared" / "data" / name
    return path if path.exists() else absent(path)


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "paceline", *map(str, arguments)], capture_output=True, text=True)


def script(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)


def trips(rows=3000, seed=0):
    """Columns with nulls, a category of many levels, and a target of each kind."""
    random = np.random.default_rng(seed)
    miles, wait = random.gamma(2.0, 2.0, rows), random.integers(0, 9, rows).astype(float)
    zone = random.integers(0, 300, rows)
    fare = 3 + 2 * miles + wait + zone % 7 + random.normal(size=rows)
    lacks_wait, lacks_zone = random.random((2, rows)) < 0.1
    fare += 5 * lacks_wait
    return {
        "miles": miles,
        "wait": np.where(lacks_wait, np.nan, wait),
        "zone": [None if lacks else f"zöne {own}" for own, lacks in zip(zone, lacks_zone, strict=True)],
        "fare": fare,
        "dear": ["yes" if own > 18 else "no" for own in fare],
        "band": [f"band {int(own) // 6 % 5}" for own in fare],
    }


@pytest.fixture
def xy():
    random = np.random.default_rng(1)
    X = random.normal(size=(600, 4))
    return X, 3 * X[:, 0] - 2 * X[:, 1] + X[:, 2] ** 2 + 0.1 * random.normal(size=600)
