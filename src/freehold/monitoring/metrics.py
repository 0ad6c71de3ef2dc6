"""What this process has done, counted for Prometheus.

A label's values are Freehold's own words, or names from the settings. None comes from a person or
a model, so the number of series is bounded, and they tell nothing of anyone's chats.
"""

import logging
import threading
from collections import OrderedDict
from dataclasses import dataclass, field
from functools import partial
from typing import assert_never, get_args

import prometheus_client
from prometheus_client.utils import INF

from freehold.app import App
from freehold.ledger import events as e
from freehold.store.schema import now

#: A run that another process ends is never seen to end here, so the oldest are forgotten.
_MAX_TRACKED_RUNS = 10_000
_SLOW = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, INF)
_QUICK = (0.005, 0.025, 0.1, 0.5, 2.5, 10, INF)
_TOKENS = {"input": "prompt_tokens", "cached": "cached_tokens", "output": "output_tokens"}
#: The ledger has only the sum of a command-line agent's requests, and not their model.
_PROGRAM = "(program)"


@dataclass(slots=True)
class _Work:
    """The model request and the tool calls that a run has begun and not finished."""

    model: str = ""
    asked_at: int = 0
    tools: dict[str, str] = field(default_factory=dict)
    called_at: int = 0


class Metrics:
    def __init__(self, app: App) -> None:
        # In the text format, each series' time of birth would be one more series.
        prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = prometheus_client.CollectorRegistry()
        prometheus_client.ProcessCollector(registry=self.registry)
        counter = partial(prometheus_client.Counter, namespace="freehold", registry=self.registry)
        times = partial(
            prometheus_client.Histogram, namespace="freehold", registry=self.registry, buckets=_SLOW
        )
        self._started = counter("runs_started", "Runs that began.", ["origin"])
        self._ended = counter("runs_ended", "Runs that ended.", ["state"])
        self._model_calls = counter("model_calls", "Requests to models.", ["model", "outcome"])
        self._model_time = times("model_call_seconds", "From request to whole reply.", ["model"])
        self._first_token = times("first_token_seconds", "From request to first token.", ["model"])
        self._tokens = counter("tokens", "Input includes cached.", ["model", "kind"])
        self._dollars = counter("spent_dollars", "What cloud models cost.", ["model"])
        self._rulings = counter("policy_rulings", "What policy ruled.", ["effect", "outcome"])
        self._tool_calls = counter("tool_calls", "Calls that ended.", ["tool", "status"])
        self._tool_time = times("tool_call_seconds", "From intent to result.", ["tool"])
        self._opened = counter("decisions_opened", "What people were asked.", ["kind"])
        self._settled = counter("decisions_settled", "How decisions ended.", ["verdict"])
        self.requests = counter("http_requests", "Requests.", ["method", "route", "status"])
        self.request_time = times(
            "http_request_seconds", "Until the reply's headers.", ["area"], buckets=_QUICK
        )
        logged = counter("log_messages", "Warnings and errors in the log.", ["level"])
        self._in_progress: OrderedDict[str, _Work] = OrderedDict()
        self._lock = threading.Lock()

        # Prometheus sees no increase in a series that begins at one.
        for state in get_args(e.Ending):
            self._ended.labels(state)
        for kind in get_args(e.DecisionKind):
            self._opened.labels(kind)
        for model in app.catalogue.models:
            for outcome in ("ok", "error"):
                self._model_calls.labels(model, outcome)

        app.journal.observers.append(self._on_events)
        app.live.first_tokens.append(self._on_first_token)
        logging.getLogger().addHandler(_LogCounter(logged))

    def _on_first_token(self, run_id: str) -> None:
        if (work := self._in_progress.get(run_id)) and work.model:
            self._first_token.labels(work.model).observe(_seconds(work.asked_at, now()))

    def _on_events(self, events: list[e.Event]) -> None:
        for event in events:
            self._count(event)

    def _count(self, event: e.Event) -> None:
        match body := event.body:
            case e.RunStarted():
                self._started.labels(body.origin).inc()
            case e.RunWaiting() | e.RunReleased():
                self._count_pause(event)
            case e.RunEnded():
                self._count_end(event, body)
            case e.Requested():
                work = self._work(event)
                work.model, work.asked_at = body.model, event.at
            case e.Spent():
                self._count_reply(event, body)
            case e.CallJudged():
                self._rulings.labels(body.effect, body.outcome).inc()
                # A server names its own tools, and may have thousands.
                server, separator, _ = body.tool.partition("__")
                self._work(event).tools[body.call] = f"{server}__*" if separator else server
            case e.CallStarted():
                self._work(event).called_at = event.at
            case e.CallFinished():
                self._count_result(event, body)
            case e.DecisionOpened():
                self._opened.labels(body.kind).inc()
            case e.DecisionSettled():
                self._settled.labels(body.verdict).inc()
            case _ if not isinstance(body, e.KnownEvent):
                assert_never(body)

    def _work(self, event: e.Event) -> _Work:
        with self._lock:
            work = self._in_progress.setdefault(event.run_id, _Work())
            self._in_progress.move_to_end(event.run_id)
            if len(self._in_progress) > _MAX_TRACKED_RUNS:
                self._in_progress.popitem(last=False)
        return work

    def _count_pause(self, event: e.Event) -> None:
        with self._lock:
            # A call that waits for a person or a subagent can end without another ruling.
            if (work := self._in_progress.pop(event.run_id, None)) and work.tools:
                self._in_progress[event.run_id] = _Work(tools=work.tools)

    def _count_end(self, event: e.Event, body: e.RunEnded) -> None:
        self._ended.labels(body.state).inc()
        with self._lock:
            work = self._in_progress.pop(event.run_id, None)
        if work and work.model:
            self._model_calls.labels(work.model, "interrupted").inc()

    def _count_reply(self, event: e.Event, body: e.Spent) -> None:
        work = self._work(event)
        model, work.model = work.model, ""
        if not model:
            model = _PROGRAM  # Or Freehold spoke in a model's place, and that uses nothing.
        elif type(body) is e.ModelFailed:
            self._model_calls.labels(model, "error").inc()
        else:
            self._model_calls.labels(model, "ok").inc()
            self._model_time.labels(model).observe(_seconds(work.asked_at, event.at))
        for kind, name in _TOKENS.items():
            if (count := getattr(body, name) or 0) > 0:
                self._tokens.labels(model, kind).inc(count)
        if body.dollars and body.dollars > 0:
            self._dollars.labels(model).inc(body.dollars)

    def _count_result(self, event: e.Event, body: e.CallFinished) -> None:
        work = self._work(event)
        tool = work.tools.pop(body.call, "other")
        self._tool_calls.labels(tool, body.status).inc()
        if work.called_at:
            self._tool_time.labels(tool).observe(_seconds(work.called_at, event.at))
        work.called_at = 0


class _LogCounter(logging.Handler):
    def __init__(self, logged: prometheus_client.Counter) -> None:
        super().__init__(logging.WARNING)
        self._warnings, self._errors = logged.labels("warning"), logged.labels("error")

    def emit(self, record: logging.LogRecord) -> None:
        (self._errors if record.levelno >= logging.ERROR else self._warnings).inc()


def _seconds(start: int, end: int) -> float:
    return max(0, end - start) / 1000
