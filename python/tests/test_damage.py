"""Damaged models through what only Python reaches: the few-rows path, and arrays. The Rust tests fuzz the rest."""

import json
import random

import numpy as np
import paceline
import pytest
from conftest import damage, mutants


@pytest.mark.filterwarnings("ignore::paceline.PacelineWarning")
@pytest.mark.parametrize("options", [{"trees": 2}, {"learner": "forest", "trees": 2}, {"learner": "descent"}])
def test_a_damaged_model_is_refused_or_predicts_alike_on_every_path(xy, options):
    X, y = xy
    original = paceline.train(X[:80], y[:80] if "trees" in options else y[:80] > 0, **options).to_bytes()
    X[:4] = [[np.nan], [1e300], [-1e300], [0.0]]
    dice, used = random.Random(0), 0
    for _ in mutants(200):
        record = json.loads(original)
        damage(record if dice.random() < 0.3 else record.get("trees") or record["terms"], dice)
        try:
            model = paceline.load(json.dumps(record).encode())
            few, many = model.predict(X[:20]), model.predict(X, threads=1)
        except paceline.Error:
            continue
        np.testing.assert_array_equal(few, many[:20])
        used += 1
    assert 0 < used < len(mutants(200))
