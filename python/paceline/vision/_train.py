"""The `train` command."""

from __future__ import annotations

import json
import os
import time
from argparse import Namespace
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

from .. import _native
from .._errors import DataError, UsageError
from ..torch import Trace, device_name, trace
from . import _data, _fitting, _metrics, _weights
from ._checkpoint import State
from ._feed import Feed
from ._place import Place, joined
from ._streams import say
from ._weights import Description

_SETTINGS = ("arch", "epochs", "batch", "learning_rate", "weight_decay", "label_smoothing", "augment", "seed")
# Pretrained networks halve their input five times, and do poorly on less than this.
_LEAST_USUAL_SIZE = 96


def train(options: Namespace) -> dict[str, Any] | None:
    """Returns the result on the first rank, which alone writes files."""
    with joined(options.device, options.threads) as place:
        run = _Run(options, place)
        try:
            run.fit()
        except KeyboardInterrupt as stop:
            if options.checkpoint and run.state.history:
                stop.add_note(f"--resume goes on from the last whole epoch, which {options.checkpoint} holds")
            raise
        return run.finish()


def _describe(options: Namespace, images: _native.Images) -> Description:
    known = _weights.configuration(options.arch)
    size = options.size or known.input_size[-1]
    if options.size is None and not known.fixed_input_size:
        size = min(size, max(_LEAST_USUAL_SIZE, -(-images.side(size) // 32) * 32))
    return Description(options.arch, images.classes(), size, [*map(float, known.mean)], [*map(float, known.std)])


class _Run:
    def __init__(self, options: Namespace, place: Place) -> None:
        self.options, self.place = options, place
        outputs = options.out, options.checkpoint, options.trace, options.report
        for path in outputs:
            if path is not None and place.rank == 0:
                _native.check_writable(path)
        self.warnings: list[str] = []
        self.data = _data.for_training(options.data, self.warnings)
        self.about = _describe(options, self.data.images)
        self.test = _data.for_testing(options.test, self.about.classes, self.warnings) if options.test else None
        for own in filter(None, (self.data, self.test)):
            _data.check_spared(own.images, *outputs)
        if self.test:
            self.test.check_readable(place)
        self.feed = Feed(self.data.images, self.about, options.batch, place)
        if len(self.data.images) // self.feed.steps < 2 * place.ranks:
            raise UsageError(
                f"{len(self.data.images)} images in steps of at most {options.batch} leave one of {place.ranks} ranks "
                "fewer than the two that batch norm needs; use a larger --batch or fewer ranks"
            )
        for warning in self.warnings:
            self.say(f"warning: {warning}")
        self.state = self.begin()
        self.tested: dict[str, Any] = {"test_images": 0, "metrics": {}, "confusions": [], "weakest": []}

    def say(self, line: str) -> None:
        if self.place.rank == 0:
            say(line)

    def begin(self) -> State:
        options, place = self.options, self.place
        torch.manual_seed(options.seed)
        model = _weights.build(self.about)
        resumes = options.resume and os.path.exists(options.checkpoint)
        if not resumes and options.weights != "none":
            path = _weights.download(options.arch) if options.weights == "pretrained" else options.weights
            _weights.start_from(model, self.about, path)
        settings = {name: getattr(options, name) for name in _SETTINGS}
        settings |= {"size": self.about.size, "data": self.data.fingerprint()}
        state = _fitting.prepare(model, place, options, settings)
        if resumes:
            state.restore(options.checkpoint)
        own = torch.tensor([len(state.history), int(settings["data"][:8], 16)])
        if not torch.equal(place.add_up(own.clone()).cpu(), own * place.ranks):
            raise DataError("the ranks see different images or checkpoints; give every machine the same files")
        if options.resume:
            self.say(f"resuming after epoch {len(state.history)}" if resumes else "no checkpoint yet; starting afresh")
        return state

    def fit(self) -> None:
        options, state = self.options, self.state
        network = _fitting.distributed(state.model, self.place)
        tracing: AbstractContextManager[Trace | None] = nullcontext()
        if options.trace:
            tracing = trace(network, options.trace, job=options.arch, rows=len(self.data.images))
        if len(state.history) == options.epochs:
            self.evaluate()
        with tracing as traced:
            while len(state.history) < options.epochs:
                start = time.perf_counter()
                loss = _fitting.run_epoch(state, network, self.feed, self.data.labels, self.place, traced)
                epoch = {"epoch": len(state.history) + 1, "training_loss": loss, "seconds": time.perf_counter() - start}
                with traced.phase("evaluating", len(self.test.images) if self.test else 0) if traced else nullcontext():
                    metrics = self.evaluate()
                state.history.append({**epoch, "metrics": metrics or None})
                if options.checkpoint and self.place.rank == 0:
                    with traced.phase("saving") if traced else nullcontext():
                        state.save(options.checkpoint)
                shown = {"loss": loss, **metrics}
                figures = ", ".join(f"{name} {value:.4f}" for name, value in shown.items() if value is not None)
                self.say(f"epoch {epoch['epoch']}/{options.epochs}: {figures} ({epoch['seconds']:.1f} s)")

    def evaluate(self) -> dict[str, float | None]:
        if self.test is None:
            return {}
        feed = Feed(self.test.images, self.about, self.options.batch, self.place)
        scores, count = _fitting.score(self.state.model, feed, len(self.about.classes), self.place)
        table = scores.numpy(), self.test.labels.numpy()
        metrics = _metrics.measure(*table)
        self.tested = {"test_images": count, "metrics": metrics, **_metrics.mistakes(*table, self.about.classes)}
        return metrics

    def finish(self) -> dict[str, Any] | None:
        options, place, history = self.options, self.place, self.state.history
        digest = _fitting.agreed_digest(self.state.model, place)
        if place.rank:
            return None
        _weights.save(options.out, self.state.model, self.about)
        seconds = sum(epoch["seconds"] for epoch in history)
        result = {
            "out": options.out,
            "arch": options.arch,
            "size": self.about.size,
            "classes": len(self.about.classes),
            "images": len(self.data.images),
            "device": device_name(place.device),
            "ranks": place.ranks,
            "threads": place.threads,
            "seconds": seconds,
            "images_per_second": len(history) * len(self.data.images) / seconds,
            **self.tested,
            "history": history,
            "weights_sha256": digest,
            "warnings": self.warnings,
        }
        if options.report:
            _native.report_fine_tuning(options.report, json.dumps(result))
        return result
