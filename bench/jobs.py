"""The speed benchmark's jobs. Every contender gets the same rows and the same limits on its trees."""

from dataclasses import dataclass

BOOSTERS = ("xgboost", "lightgbm")
# XGBoost is quicker where it need not learn a direction for nulls.
TAXI_BOOSTERS = ("xgboost-filled", *BOOSTERS)

LEAKS = ["total_amount", "tip_amount", "ehail_fee"]
ZONES = ["PULocationID", "DOLocationID"]


@dataclass(frozen=True)
class Job:
    table: str
    peers: tuple[str, ...] = BOOSTERS
    learner: str = "boost"
    classes: int = 0
    trees: int = 100
    depth: int | None = 8
    leaves: int | None = None

    @property
    def metric(self) -> str:
        return "logloss" if self.classes else "mae"

    def flags(self) -> list[str]:
        """The job as arguments of `paceline train`."""
        if self.learner == "elastic-net":
            return ["--learner", "elastic-net", "--l1-ratio", "0.5", "--folds", "5"]
        flags = f"--learner {self.learner} --trees {self.trees} --bins 256 "
        flags += f"--leaves {self.leaves} " if self.leaves else f"--depth {self.depth} "
        if self.learner == "forest":
            return (flags + "--min-leaf-rows 5 --column-sample 0.3333").split()
        flags += "--learning-rate 0.1 --l2 1 --min-leaf-rows 1 "
        flags += "--loss softmax " if self.classes > 2 else ""
        flags += f"--drop {','.join(LEAKS)} --categorical {','.join(ZONES)}" if self.table == "taxi-raw" else ""
        return flags.split()


JOBS = {
    "boost": Job("taxi-3m", TAXI_BOOSTERS),
    "logistic": Job("taxi-3m-classes", TAXI_BOOSTERS, classes=2),
    "raw": Job("taxi-raw"),
    "best-first": Job("taxi-3m", TAXI_BOOSTERS, depth=None, leaves=255),
    "dense": Job("dense"),
    "wide": Job("wide"),
    "classes": Job("dense-classes", classes=10, trees=20),
    "small": Job("small", trees=500),
    "forest": Job("taxi", ("xgboost", "ydf", "scikit-learn"), learner="forest", trees=20, depth=16),
    "elastic-net": Job("taxi-3m", ("scikit-learn",), learner="elastic-net"),
}
