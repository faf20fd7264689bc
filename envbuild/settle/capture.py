"""How a lock differs from the environment that was captured."""

from envbuild.core.decisions import package_of
from envbuild.core.findings import WARN, Finding
from envbuild.core.versions import admits_python, within
from envbuild.folder.pins import Move
from envbuild.matrix.catalogue import Matrix
from envbuild.settle.planner import Draft
from envbuild.stack.request import CONFIG


def differences(draft: Draft, matrix: Matrix) -> list[Move]:
    project, moves = draft.project, []
    pythons = [line.removeprefix("python") for line in draft.request.captured if line.startswith("python==")]
    if pythons and not admits_python(pythons[0], draft.python):
        moves.append(Move("python", pythons[0].strip("=.*"), draft.python))
    before = {line.name: line.requirement.url or "unknown" for line in project.requirements if line.is_captured}
    before |= {pin.name: pin.exact for pin in project.locked if pin.is_captured}
    before |= {name: "a file" for name in project.private if name in map(package_of, draft.request.captured)}
    from_conda = set(map(package_of, draft.request.conda))
    usual = {matrix.framework(name).traits.cpu_distribution: name for name in matrix.framework_names}
    pins = {usual.get(name, name): pin for name, pin in draft.pins.items()}
    for name in sorted({*before, *pins} - from_conda):
        pin, was = pins.get(name), before.get(name)
        now = pin and (pin.version or pin.url)
        if now != was and not (pin and was and pin.version and _is_release(was) and within(pin.version, f"=={was}")):
            moves.append(Move(name, was, now))
    return moves


def about_the_capture(draft: Draft) -> list[Finding]:
    """`pip freeze` gives no release for most packages that conda installed."""
    pinned = {pin.name for pin in draft.project.locked}
    lines = [line for line in draft.project.requirements if line.is_captured and not line.requirement.url]
    unknown = [line.name for line in lines if line.name not in pinned and line.name in draft.pins]
    if not unknown:
        return []
    message = f"The captured list gives no release of {', '.join(unknown)}, so the lock may have others."
    fix = f"Give --from the environment's folder, or write their releases under `captured` in {CONFIG}."
    return [Finding("pin-moved", WARN, message, fix)]


def _is_release(text: str) -> bool:
    return text[:1].isdigit()
