"""Built images as text."""

from pathlib import Path

from envbuild.cli.views.audit import audit_text
from envbuild.cli.views.plan import labelled
from envbuild.workflows.build import Built


def build_text(images: list[Built], sbom: Path | None = None) -> str:
    parts = []
    for built in images:
        if built.audit:
            parts.append(audit_text(built.audit, False))
        pushed = [("Pushed", digest) for digest in built.pushed]
        files = [("File", built.output), ("Contents", sbom)]
        parts.append(labelled([("Image", built.lock.image), ("Id", built.id), *pushed, *files]))
    return "\n\n".join(parts)
