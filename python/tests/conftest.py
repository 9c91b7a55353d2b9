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


def damage(value, dice):
    """Replaces or removes something, anywhere within a record."""
    key = dice.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if value[key] and isinstance(value[key], dict | list) and dice.random() < 0.8:
        damage(value[key], dice)
    elif dice.random() < 0.2:
        del value[key]
    else:
        value[key] = dice.choice(
            [None, 0, -1, 2.5, 1e308, float("nan"), 10**400, "", "x", [], [[]], {}, {"a": 1}, True]
        )


def mutants(count):
    """The numbers of the cases of a fuzzing test, which `PACELINE_FUZZ` multiplies."""
    return range(count * int(os.environ.get("PACELINE_FUZZ", 1)))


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


@pytest.fixture
def cifar(tmp_path):
    records = np.random.default_rng(0).integers(0, 60, (41, 3074), dtype=np.uint8)
    records[:, 0], records[:, 1] = 0, np.arange(41) % 3
    records[:, 2:] += 80 * records[:, 1:2]
    records.tofile(tmp_path / "a.bin")
    return tmp_path / "a.bin"
