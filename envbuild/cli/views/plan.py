"""A plan as text."""

from collections.abc import Iterable

from envbuild.core.locked_plan import LockedPlan


def labelled(rows: Iterable[tuple[str, object]]) -> str:
    """Two columns. A label that repeats is shown once, and a row with no value not at all."""
    lines, previous = [], ""
    for label, value in rows:
        if value:
            shown = "" if label == previous else label
            lines.append(f"{shown:<11}{value}".replace("\n", "\n" + " " * 11))
            previous = label
    return "\n".join(lines)


Rows = Iterable[tuple[str, object]]


def plan_text(plan: LockedPlan, more: Rows = (), driver_hint: str = "", changes: Rows = ()) -> str:
    """The reasons come after what the person has to know."""
    source = "the default index" if plan.index == "default" else f"{plan.framework}'s own index"
    gpus = ", ".join(f"{gpu.name} (compute capability {gpu.capability})" for gpu in plan.gpus)
    return labelled(
        [
            ("GPU", gpus),
            ("Framework", f"{plan.requirement}, from {source}"),
            ("Libraries", _libraries(plan)),
            ("Kernels", plan.archs and f"{plan.archs} ({plan.evidence})"),
            ("Python", f"{plan.python or 'any'} on {plan.platform}"),
            ("Driver", _driver(plan, driver_hint)),
            *changes,
            *(("Note", note) for note in plan.notes),
            *(("Not newer", line) for line in plan.passed_over),
            *(("Held", f"{limit.requirement}: {limit.reason}") for limit in plan.limits),
            *(("Inferred", f"{decision.key} = {decision.value}: {decision.reason}") for decision in plan.inferred),
            *more,
        ]
    )


def _libraries(plan: LockedPlan) -> str:
    if not plan.cuda:
        return "none"
    if not plan.cudnn:
        return f"CUDA {plan.cuda}"
    return f"CUDA {plan.cuda}, cuDNN {plan.cudnn}"


def _driver(plan: LockedPlan, hint: str) -> str:
    if plan.forward_compat:  # it serves some branches and skips others, which a note lists
        return "one that the forward-compatibility package serves"
    if not plan.min_driver:
        return ""
    return f"{plan.min_driver} or later{hint}"
