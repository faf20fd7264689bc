"""A machine as text and as JSON fields."""

from envbuild.cli.views.plan import labelled
from envbuild.workflows.doctor import Machine


def machine_fields(machine: Machine) -> dict[str, object]:
    return {
        "gpus": [card._asdict() for card in machine.cards],
        "driver": machine.driver or None,
        "wsl": machine.wsl,
        "engine": machine.engine._asdict() if machine.engine else None,
        "free_bytes": machine.free_bytes,
        "python": {"path": machine.site.python, "version": machine.site.version},
        "frameworks": [found._asdict() for found in machine.frameworks],
    }


def machine_text(machine: Machine) -> str:
    rows = []
    for card in machine.cards:
        rows.append(("GPU", f"{card.name}, capability {card.capability or '?'}, {card.memory_mib or '?'} MiB"))
    if machine.driver and machine.wsl:
        rows.append(("Driver", f"{machine.driver}, from Windows through WSL2"))
    else:
        rows.append(("Driver", machine.driver))
    if engine := machine.engine:
        rows.append(
            ("Engine", f"{engine.name} {engine.version}, GPUs by {' or '.join(engine.gpu_routes) or 'no route'}")
        )
    rows.append(("Disk", f"{machine.free_bytes >> 30} GB free"))
    rows.append(("Python", f"{machine.site.version}, {machine.site.python}"))
    for found in machine.frameworks:
        libraries = f"CUDA {found.cuda or '?'}, cuDNN {found.cudnn or '?'}"
        if found.cuda == "cpu":
            libraries = "CPU build"
        rows.append(("Framework", f"{found.framework} {found.version}, {libraries}"))
    return labelled(rows)
