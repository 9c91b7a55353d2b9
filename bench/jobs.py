"""The speed benchmark's jobs. Every contender gets the same rows and the same limits on its trees."""

from dataclasses import dataclass
from typing import Any, Literal

BOOSTERS = ("xgboost", "lightgbm")
LIGHTGBM = ("lightgbm",)
# LightGBM's default limits.
LEAFY: dict[str, Any] = {"depth": None, "leaves": 31, "min_leaf_rows": 20}
# XGBoost is quicker where it need not learn a direction for nulls.
TAXI_BOOSTERS = ("xgboost-filled", "lightgbm")

LEAKS = ["total_amount", "tip_amount", "ehail_fee"]
ZONES = ["PULocationID", "DOLocationID"]


@dataclass(frozen=True)
class Job:
    title: str
    table: str
    peers: tuple[str, ...] = BOOSTERS
    learner: str = "boost"
    classes: int = 0
    trees: int = 100
    depth: int | None = 8
    leaves: int | None = None
    min_leaf_rows: int = 1
    # Paceline grows vector leaves, for as many rounds as it needs to reach the peers' least error.
    races: bool = False
    # The share of the rows that each tree draws. Below 1, Paceline runs until it reaches the peers' least error.
    sample: float = 1
    # From the file to a saved model, or one of these in a Python process that holds the rows.
    timed: Literal["file", "fit", "predict"] = "file"

    @property
    def metric(self) -> str:
        return "logloss" if self.classes else "mae"

    def options(self) -> dict[str, Any]:
        """The job as keywords of `paceline.train`."""
        if self.learner == "elastic-net":
            return {"learner": "elastic-net", "l1_ratio": 0.5, "folds": 5}
        options: dict[str, Any] = {"learner": self.learner, "trees": self.trees, "bins": 256}
        options |= {"leaves": self.leaves} if self.leaves else {"depth": self.depth}
        if self.learner == "forest":
            return options | {"min_leaf_rows": 5, "column_sample": 0.3333}
        options |= {"learning_rate": 0.1, "l2": 1, "min_leaf_rows": self.min_leaf_rows}
        options |= {"leaf_values": "vector"} if self.races else {}
        options |= {"row_sample": self.sample} if self.sample < 1 else {}
        options |= {"loss": "softmax"} if self.classes > 2 else {}
        return options | ({"drop": ",".join(LEAKS), "categorical": ",".join(ZONES)} if self.table == "taxi-raw" else {})

    def flags(self) -> list[str]:
        """The job as arguments of `paceline train`."""
        return [word for name, value in self.options().items() for word in (f"--{name.replace('_', '-')}", str(value))]


JOBS = {
    "boost": Job("Squared loss, taxi-3m", "taxi-3m", (*TAXI_BOOSTERS, "xgboost")),
    "logistic": Job("Logistic loss, taxi-3m", "taxi-3m-classes", TAXI_BOOSTERS, classes=2),
    "raw": Job("Raw taxi files", "taxi-raw"),
    "best-first": Job("255 leaves, taxi-3m", "taxi-3m", TAXI_BOOSTERS, depth=None, leaves=255),
    "dense": Job("28 continuous features", "dense"),
    "wide": Job("500 features", "wide"),
    "classes": Job("10 classes", "dense-classes", classes=10, trees=20),
    "mnist": Job("mnist, 30 rounds", "mnist", LIGHTGBM, classes=10, trees=30, **LEAFY),
    "one-hot": Job("One-hot flights", "one-hot", LIGHTGBM, classes=2, trees=200, **LEAFY),
    "words": Job("Bag of words, in process", "words", classes=2, timed="fit", **LEAFY),
    "race-covertype": Job("covertype, vector leaves", "covertype", LIGHTGBM, classes=7, races=True, **LEAFY),
    "race-mnist": Job("mnist, vector leaves", "mnist", LIGHTGBM, classes=10, races=True, **LEAFY),
    "race-classes": Job("10 classes, vector leaves", "dense-classes", LIGHTGBM, classes=10, trees=20, races=True),
    "race-sampled": Job("5M rows, each sampling", "dense-5m", sample=0.1),
    "small": Job("5,000 rows, in process", "small", trees=500, timed="fit"),
    "predict": Job("Predicting taxi-3m", "taxi-3m", (*TAXI_BOOSTERS, "xgboost"), timed="predict"),
    "forest": Job("Forest, taxi", "taxi", ("xgboost", "ydf", "scikit-learn"), learner="forest", trees=20, depth=16),
    "elastic-net": Job("Elastic net, taxi-3m", "taxi-3m", ("scikit-learn",), learner="elastic-net"),
    "logistic-net": Job("Logistic elastic net, taxi", "taxi-classes", ("glmnet",), learner="elastic-net", classes=2),
}
