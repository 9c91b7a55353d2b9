"""Times all contenders on a job whose rows are in memory, and prints each one's runs as JSON."""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from jobs import JOBS
from peer import error, features_of, trainer
from tables import prepare, read


def main() -> None:
    name, threads, runs, data, cache = sys.argv[1:]
    job = JOBS[name]
    table = prepare(job.table, Path(data), Path(cache))
    frame, test = read(table.train), read(table.test)
    y, contenders = frame[table.target].to_numpy(), ("paceline", *job.peers)
    # Row after row, which every contender reads without a copy.
    x = {who: features_of(frame, table, who) for who in contenders}
    x = {who: np.ascontiguousarray(rows) if isinstance(rows, np.ndarray) else rows for who, rows in x.items()}
    trainers = {who: trainer(job, who) for who in contenders}
    warnings.filterwarnings("ignore", category=sys.modules["paceline"].PacelineWarning)
    predictors = {who: train(x[who], y, int(threads))[0] for who, train in trainers.items()}

    results: dict[str, list[dict[str, float]]] = {who: [] for who in contenders}
    for _ in range(int(runs)):
        for who, predict in predictors.items():
            # The last one's threads spin for a while before they sleep.
            time.sleep(0.3)
            started = time.perf_counter()
            if job.timed == "predict":
                predict(x[who])
            else:
                trainers[who](x[who], y, int(threads))
            seconds = time.perf_counter() - started
            found = error(job, predict(features_of(test, table, who)), test[table.target].to_numpy())
            results[who].append({"seconds": seconds, "error": found})
    print(json.dumps(results))


if __name__ == "__main__":
    main()
