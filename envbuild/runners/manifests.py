"""The Kubernetes Job that runs a job, and the nodes that it asks for."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import starmap
from typing import Any, NamedTuple

from envbuild.core.errors import EnvbuildError
from envbuild.core.locked_plan import PlannedGpu
from envbuild.matrix.gpus import Gpus
from envbuild.runners.container import inline_init
from envbuild.runners.job import MASTER_PORT, Job, resources
from envbuild.suite.trial.records import COPIES

# As NVIDIA's GPU Feature Discovery, GKE and Karpenter name a node's GPU.
PRODUCT_LABELS = ("nvidia.com/gpu.product", "cloud.google.com/gke-accelerator", "karpenter.k8s.aws/instance-gpu-name")
_CAPABILITY_LABEL = "nvidia.com/gpu.compute"  # GPU Feature Discovery's

CONTAINER = "job"
_VENDOR = "nvidia.com/"
_GPU = "nvidia.com/gpu"
_WEEK = 7 * 24 * 3600

# Any one of these sets of labels serves. A label with no values must be absent.
Selector = list[dict[str, list[str]]]
Manifest = dict[str, Any]


class Node(NamedTuple):
    labels: dict[str, str]
    offers: tuple[str, ...] = ()  # the resources of which it has any


def given_selector(settings: Mapping[str, str]) -> Selector:
    if "selector" in settings:
        key, _, value = settings["selector"].partition("=")
        return [{key: [value]}]
    return [{PRODUCT_LABELS[0]: [settings["product"]]}] if "product" in settings else []


def selector_for(meant: Sequence[PlannedGpu], nodes: list[Node], gpus: Gpus) -> Selector:
    """`nodes` is empty if they may not be listed."""
    for key in PRODUCT_LABELS:
        labels = {node.labels[key] for node in nodes if key in node.labels}
        if products := sorted(label for label in labels if _names(label, meant, gpus)):
            return [{key: products}]
    major, minor = f"{_CAPABILITY_LABEL}.major", f"{_CAPABILITY_LABEL}.minor"
    capabilities = dict.fromkeys(model.capability.partition(".") for model in meant)
    fitting = [{major: [first], minor: [second]} for first, _, second in capabilities]
    if not nodes:  # most clusters lack these labels
        return [*fitting, {major: []}]
    if any(major in node.labels for node in nodes):
        return fitting
    return []  # a pool may be scaled to zero; the suite says so if it gets another GPU


def other_resources(settings: Mapping[str, str], selector: Selector, nodes: list[Node]) -> list[str]:
    """What the selected nodes offer instead, if none has the resource asked for: MIG instances or shared GPUs."""
    offers: set[str] = set()
    for node in nodes:
        if not selector or any(all(node.labels.get(key) in term[key] for key in term) for term in selector):
            offers.update(name for name in node.offers if name.startswith(_VENDOR))
    return [] if settings.get("resource", _GPU) in offers else sorted(offers)


def _names(label: str, meant: Sequence[PlannedGpu], gpus: Gpus) -> bool:
    try:
        gpu = gpus.find(label, suggest=False)
    except EnvbuildError:
        return False
    return any(model.name in (gpu.name, gpu.capability.sm) for model in meant)


def gpu_count(job: Job, settings: Mapping[str, str]) -> int:
    """For each pod."""
    return int(settings.get("count", "1")) if job.gpus else 0


def documents(name: str, job: Job, settings: Mapping[str, str], selector: Selector, seconds: float) -> list[Manifest]:
    """The Job, and for several nodes the Service that gives its pods their names."""
    pod = _pod(name, job, settings, selector)
    spec: Manifest = {"backoffLimit": 0, "ttlSecondsAfterFinished": _WEEK if job.training and not job.trial else 600}
    if math.isfinite(seconds):
        spec["activeDeadlineSeconds"] = math.ceil(seconds)
    metadata = {"name": name}
    if "namespace" in settings:
        metadata["namespace"] = settings["namespace"]
    services = []
    if job.nodes > 1:
        spec |= {"completionMode": "Indexed", "completions": job.nodes, "parallelism": job.nodes}
        pod["subdomain"] = name
        headless = {"clusterIP": "None", "selector": {"job-name": name}, "publishNotReadyAddresses": True}
        services.append({"apiVersion": "v1", "kind": "Service", "metadata": dict(metadata), "spec": headless})
    spec["template"] = {"spec": pod}
    return [{"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}, *services]


def literal(text: str) -> str:
    """Kubernetes expands $(NAME) and reads $$ as $. Any other $ stays."""
    return re.sub(r"\$(?=[$(])", "$$", text)


def _pod(name: str, job: Job, settings: Mapping[str, str], selector: Selector) -> Manifest:
    shared_memory = {"medium": "Memory"}
    if job.settings.shm_size:
        shared_memory["sizeLimit"] = _quantity(job.settings.shm_size)
    volumes: list[Manifest] = [{"name": "shm", "emptyDir": shared_memory}]
    mounts: list[Manifest] = [{"name": "shm", "mountPath": "/dev/shm"}]
    security: Manifest = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    claims = [mount for mount in job.settings.mounts if mount.volume]
    for number, claim in enumerate(claims):
        volumes.append({"name": f"claim-{number}", "persistentVolumeClaim": {"claimName": claim.source}})
        read_only = claim.read_only or job.trial
        mounts.append({"name": f"claim-{number}", "mountPath": claim.target, "readOnly": read_only})
    if claims and not job.trial:  # so that the image's user can write to them
        security |= {"fsGroup": 1000, "fsGroupChangePolicy": "OnRootMismatch"}
    pod = {
        "restartPolicy": "Never",
        "containers": [_container(name, job, settings, mounts)],
        "volumes": volumes,
        "securityContext": security,
        "tolerations": [{"key": _GPU, "operator": "Exists", "effect": "NoSchedule"}],
    }
    if selector:
        terms = {"nodeSelectorTerms": [{"matchExpressions": list(starmap(_expression, t.items()))} for t in selector]}
        pod["affinity"] = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    if "secret" in settings:
        pod["imagePullSecrets"] = [{"name": settings["secret"]}]
    if "runtime-class" in settings:
        pod["runtimeClassName"] = settings["runtime-class"]
    return pod


def _expression(key: str, values: list[str]) -> Manifest:
    if not values:
        return {"key": key, "operator": "DoesNotExist"}
    return {"key": key, "operator": "In", "values": values}


def _container(name: str, job: Job, settings: Mapping[str, str], mounts: list[Manifest]) -> Manifest:
    command = list(job.command)
    if job.training:
        command = [*inline_init(job, name), *command]
    capabilities = {"drop": ["ALL"]}
    if "rdma" in settings:
        capabilities["add"] = ["IPC_LOCK"]
    container = {
        "name": CONTAINER,
        "image": job.image,
        "imagePullPolicy": "Always",  # or a node would run the image that it last had under this tag
        "resources": _resources(job, settings),
        "env": _variables(name, job, settings),
        "volumeMounts": mounts,
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": capabilities},
        "args": [literal(word) for word in command],  # not `command`, which would skip the entry point
    }
    if "env-secret" in settings:
        container["envFrom"] = [{"secretRef": {"name": settings["env-secret"]}}]
    return container


def _resources(job: Job, settings: Mapping[str, str]) -> Manifest:
    count = gpu_count(job, settings)
    limits = {}
    if count:
        limits[settings.get("resource", _GPU)] = count
    if "rdma" in settings:
        limits[settings["rdma"]] = 1
    asked: Manifest = {}
    if limits:
        asked["limits"] = limits
    if job.training or job.nodes:
        cpus, memory = resources(job, count)
        asked["requests"] = {"cpu": cpus, "memory": _quantity(memory)}
    return asked


def _variables(name: str, job: Job, settings: Mapping[str, str]) -> list[Manifest]:
    variables = dict(job.settings.variables)
    if not gpu_count(job, settings):  # the image asks for all, and would get the node's
        variables["NVIDIA_VISIBLE_DEVICES"] = "void"
    if job.trial:
        variables[COPIES] = "[]"
    if job.nodes > 1:
        variables |= {"NNODES": str(job.nodes), "MASTER_ADDR": f"{name}-0.{name}", "MASTER_PORT": str(MASTER_PORT)}
    return [{"name": key, "value": literal(value)} for key, value in variables.items()]


def _quantity(size: str) -> str:
    return size.upper() + "i"
