"""What kubectl says of a cluster's nodes, a Job's pods and their logs."""

import json
import math
import os
import subprocess
import threading
import time
from contextlib import ExitStack
from datetime import datetime, timezone
from typing import Any, NamedTuple

from envbuild.core.errors import Unknown
from envbuild.runners import manifests
from envbuild.runners.job import Started
from envbuild.runners.location import Location
from envbuild.world.processes import Relay, Show, clean_up, quietly, running

SETTLE_SECONDS = 10


class ClusterUnreachable(Unknown):
    """kubectl failed, which says nothing about the job."""


class Pod(NamedTuple):
    name: str
    phase: str
    state: str  # in words, with the reason for any wait
    has_log: bool
    exit_code: int
    ended_at: str
    message: str


def _read_pod(item: dict[str, Any]) -> Pod:
    status = item.get("status", {})
    states = [container.get("state", {}) for container in status.get("containerStatuses", [])]
    obstacles = [state.get("waiting", {}) for state in states]
    obstacles += [condition for condition in status.get("conditions", []) if condition.get("status") == "False"]
    reasons = [f"{obstacle['reason']}: {obstacle.get('message', '')}" for obstacle in obstacles if "reason" in obstacle]
    phase = status.get("phase", "Pending")
    ending = states[0].get("terminated", {}) if states else {}
    return Pod(
        name=item["metadata"]["name"],
        phase=phase,
        state=reasons[0] if reasons else phase,
        has_log=any("waiting" not in state for state in states),
        exit_code=ending.get("exitCode", 0),
        ended_at=ending.get("finishedAt") or "",
        message=status.get("message", ""),
    )


def _read_node(item: dict[str, Any]) -> manifests.Node:
    amounts = item.get("status", {}).get("allocatable", {})
    offers = tuple(name for name, amount in amounts.items() if amount != "0")
    return manifests.Node(item["metadata"].get("labels", {}), offers)


class Cluster:
    def __init__(self, location: Location) -> None:
        # --request-timeout would turn off a pod's own login.
        settings = location.settings
        self.kubectl = ["kubectl", *(f"--{key}={settings[key]}" for key in ("context", "namespace") if key in settings)]

    def nodes(self) -> list[manifests.Node]:
        try:
            return list(map(_read_node, self._items("nodes")))
        except ClusterUnreachable:  # many users may make Jobs and not list nodes
            return []

    def pods(self, job: str) -> list[Pod]:
        return [_read_pod(item) for item in self._items("pods", "--selector", f"job-name={job}")]

    def delete(self, started: Started) -> None:
        self.ask(*_deletion(started))

    def clean_up(self, started: Started) -> None:
        clean_up(self.deletion(started))

    def deletion(self, started: Started) -> list[str]:
        return [*self.kubectl, *_deletion(started)]

    def log_command(self, pod: str) -> list[str]:
        return [*self.kubectl, "logs", pod, "--container", manifests.CONTAINER]

    def _items(self, *query: str) -> list[dict[str, Any]]:
        return list(json.loads(self.ask("get", *query, "--output", "json"))["items"])

    def ask(self, *arguments: str, text: str = "") -> str:
        done = quietly([*self.kubectl, *arguments], 60, text)
        if done.returncode:
            message = f"kubectl {arguments[0]} failed: {done.stderr.strip()[-600:]}"
            raise ClusterUnreachable(
                "no-scheduler", message, "Run this where kubectl reaches the cluster and may make Jobs."
            )
        return done.stdout


def _deletion(started: Started) -> list[str]:
    kinds = "job,service" if started.nodes > 1 else "job"
    return ["delete", kinds, started.name, "--ignore-not-found", "--wait=false"]


class Logs:
    """A `kubectl logs --follow` for each pod, started again if its connection drops."""

    def __init__(self, cluster: Cluster, show: Show | None, stack: ExitStack) -> None:
        self._cluster = cluster
        self._show = show
        self._stack = stack
        self._readers: dict[str, _LogReader] = {}

    def follow(self, pods: list[Pod]) -> None:
        for pod in pods:
            reader = self._readers.get(pod.name)
            # A log also ends just before its pod is seen to, and then its last lines would come twice.
            dropped = reader and pod.phase == "Running" and time.monotonic() - reader.ended > SETTLE_SECONDS
            if pod.has_log and (reader is None or dropped):
                self._start(pod.name)

    def finish(self, pods: list[Pod]) -> None:
        for pod in pods:
            if pod.phase != "Running" and pod.name in self._readers and not self._readers[pod.name].finish():
                self._start(pod.name).finish()

    def _start(self, pod: str) -> "_LogReader":
        command = [*self._cluster.log_command(pod), "--follow"]
        since = self._readers[pod].read_until if pod in self._readers else ""
        if since:
            command.append(f"--since-time={since}")
        errors = subprocess.STDOUT if self._show else None
        process = self._stack.enter_context(running(command, stdout=subprocess.PIPE, stderr=errors))
        self._readers[pod] = _LogReader(process, Relay(self._show), since)
        return self._readers[pod]


class _LogReader:
    def __init__(self, process: "subprocess.Popen[bytes]", relay: Relay, since: str) -> None:
        self.read_until = since
        self.ended = math.inf
        self._process = process
        self._thread = threading.Thread(target=self._read, args=(relay,), daemon=True)
        self._thread.start()

    def finish(self) -> bool:
        """False if kubectl failed."""
        self._thread.join(60)
        return not self._process.poll()

    def _read(self, relay: Relay) -> None:
        assert self._process.stdout
        last_news = ""
        while news := os.read(self._process.stdout.fileno(), 1 << 16):
            relay.feed(news)
            self.read_until = last_news or self.read_until  # the very last may be kubectl's own complaint
            last_news = datetime.now(timezone.utc).isoformat()
        relay.close()
        if not self._process.wait():
            self.read_until = last_news or self.read_until
        self.ended = time.monotonic()
