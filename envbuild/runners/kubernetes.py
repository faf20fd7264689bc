"""A Job on Kubernetes, through kubectl, followed through its pods' logs."""

import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from typing import Any

import yaml

from envbuild.core.errors import Unknown
from envbuild.folder.run_settings import GRACE_SECONDS
from envbuild.matrix.locate import load_matrix
from envbuild.runners import manifests
from envbuild.runners.job import TERMINATED, Job, Started, Watch, log_path, saving_log
from envbuild.runners.keeping import POD, keeping_files
from envbuild.runners.kubectl import Cluster, ClusterUnreachable, Logs, Pod
from envbuild.runners.location import Location
from envbuild.world.processes import Show, running, unique_name

POLL_SECONDS = 2
MOST_FAILURES = 5  # in a row, before the cluster counts as gone
_NEVER_STARTS = r"ImagePullBackOff|InvalidImageName|CreateContainer\w*Error"


def run(job: Job, location: Location, watch: Watch) -> int:
    """The Job is deleted however this ends, unless it is training and only our view of it was lost."""
    started = start(job, location, watch)
    keep = False
    try:
        return follow(started, location, watch)
    except ClusterUnreachable as error:
        keep = job.training and not job.trial
        if keep:
            fix = f"The Job was left to run. See `kubectl get job {started.name}`."
            raise Unknown(error.finding.cause, error.finding.message, fix) from None
        raise
    finally:
        if not keep:
            Cluster(location).clean_up(started)


def describe(job: Job, location: Location, progress: Show) -> str:
    """It asks the cluster nothing."""
    selector = _selector(job, location, [])
    job = keeping_files(_placed(job), POD, dry_run=progress)
    documents = manifests.documents(unique_name(), job, location.settings, selector, float("inf"))
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, width=120)


def start(job: Job, location: Location, watch: Watch) -> Started:
    cluster = Cluster(location)
    started = Started(unique_name(), location.text, nodes=job.nodes or 1)
    needs_nodes = job.published and job.gpus and job.planned_gpus and not manifests.given_selector(location.settings)
    nodes = cluster.nodes() if needs_nodes else []
    selector = _selector(job, location, nodes)
    job = keeping_files(_placed(job), POD)
    if needs_nodes and not nodes:
        watch.progress("The nodes cannot be listed, so the Job may get any GPU. selector=LABEL=VALUE chooses one.")
    if others := manifests.other_resources(location.settings, selector, nodes):
        watch.progress(f"No node has such a GPU now. For a part of one, add resource={' or '.join(others)}.")
    manifest, *services = manifests.documents(started.name, job, location.settings, selector, watch.deadline.seconds)
    try:
        uid = cluster.ask("create", "--filename", "-", "--output=jsonpath={.metadata.uid}", text=json.dumps(manifest))
        for service in services:  # owned by the Job, so that it goes when that expires
            owner = {"apiVersion": "batch/v1", "kind": "Job", "name": started.name, "uid": uid}
            service["metadata"]["ownerReferences"] = [owner]
            cluster.ask("create", "--filename", "-", text=json.dumps(service))
    except BaseException:
        cluster.clean_up(started)
        raise
    return started


def follow(started: Started, location: Location, watch: Watch) -> int:
    cluster = Cluster(location)
    state = ""
    failures = 0
    with ExitStack() as stack:
        logs = Logs(cluster, watch.show, stack)
        while True:
            try:
                pods = cluster.pods(started.name)
                logs.follow(pods)
                status = _outcome(started, pods, cluster, watch)
            except ClusterUnreachable:
                failures += 1
                if failures == MOST_FAILURES:
                    raise
            else:
                failures = 0
                if status is not None:
                    logs.finish(pods)
                    return status
                now = "; ".join(dict.fromkeys(pod.state for pod in pods)) or "it has no pod yet"
                if now != state:
                    watch.progress(f"Job {started.name}: {now}")
                state = now
            if re.search(_NEVER_STARTS, state):
                fix = "Push the image where the cluster can pull it, and see that any Secret exists."
                raise Unknown("no-image", f"The pod cannot start: {state}", fix)
            watch.deadline.wait(POLL_SECONDS, f"The Job was last seen so: {state}.")


def stop(started: Started, location: Location) -> int:
    """A pod's log goes with it. So the logs are saved first, and again with what the job prints as it ends."""
    cluster = Cluster(location)
    pods = cluster.pods(started.name)
    names = [pod.name for pod in pods if pod.has_log]
    with saving_log(started.name) as log:
        for name in names:
            if subprocess.run(cluster.log_command(name), stdin=subprocess.DEVNULL, stdout=log).returncode:
                fix = f"Try again, or end it without its log: `{shlex.join(cluster.deletion(started))}`."
                raise Unknown("no-scheduler", f"The log of {name} cannot be read, so the Job was left as it is.", fix)
    if any(pod.phase == "Running" for pod in pods):
        _delete_and_save_last_lines(started, names, cluster)
    else:
        cluster.delete(started)
    if failed := _first_to_fail(pods):
        return failed.exit_code or 1
    succeeded = [pod for pod in pods if pod.phase == "Succeeded"]
    return 0 if len(succeeded) >= started.nodes else TERMINATED


def _delete_and_save_last_lines(started: Started, pods: list[str], cluster: Cluster) -> None:
    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile()) for _ in pods]
        readers = []
        for pod, file in zip(pods, files, strict=True):
            command = [*cluster.log_command(pod), "--follow"]
            readers.append(stack.enter_context(running(command, stdout=file, stderr=subprocess.DEVNULL)))
        cluster.delete(started)
        with suppress(subprocess.TimeoutExpired):
            for reader in readers:
                reader.wait(2 * GRACE_SECONDS)
        if sum(file.seek(0, os.SEEK_END) for file in files) <= log_path(started.name).stat().st_size:
            return
        with saving_log(started.name) as log:
            for file in files:
                file.seek(0)
                shutil.copyfileobj(file, log)


def _first_to_fail(pods: list[Pod]) -> Pod | None:
    """The others fail because of it."""
    return min((pod for pod in pods if pod.phase == "Failed"), key=lambda pod: pod.ended_at, default=None)


def _placed(job: Job) -> Job:
    """A pod mounts claims, and nothing of this machine."""
    claims = tuple(mount for mount in job.settings.mounts if mount.volume)
    return job._replace(project=None, settings=job.settings._replace(mounts=claims))


def _selector(job: Job, location: Location, nodes: list[manifests.Node]) -> manifests.Selector:
    if not job.published:
        fix = "Push it with `envbuild build --push`, and name it with --image."
        raise Unknown("no-image", "A cluster cannot see a local image.", fix)
    if not manifests.gpu_count(job, location.settings):
        return []
    selector = manifests.given_selector(location.settings)
    if selector or not job.planned_gpus:
        return selector
    return manifests.selector_for(job.planned_gpus, nodes, load_matrix().gpus)


def _outcome(started: Started, pods: list[Pod], cluster: Cluster, watch: Watch) -> int | None:
    """The exit status, once there is one."""
    tell = watch.show or watch.progress
    if first := _first_to_fail(pods):
        if first.message:
            tell(first.message)
        return first.exit_code or 1
    if len(pods) >= started.nodes:
        return 0 if all(pod.phase == "Succeeded" for pod in pods) else None
    # The pods have not been made yet, or have been deleted.
    found = cluster.ask("get", "job", started.name, "--ignore-not-found", "--output", "json")
    if not found.strip():
        raise Unknown("no-scheduler", f"The Job {started.name} has been deleted, so how it ended is not known.")
    for condition in json.loads(found).get("status", {}).get("conditions", []):
        if condition["status"] == "True" and condition["type"] == "Complete":
            return 0
        if condition["status"] == "True" and condition["type"] == "Failed":
            tell(f"Job {started.name} failed: {condition.get('message', '')}")
            return 1
    return None


class _Dumper(yaml.SafeDumper):
    """Shows a script as a block of lines."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)
