"""The kinds of field that many records have: what each holds, and how it is read from TOML."""

from functools import cache
from typing import Annotated

from envbuild.core.arch import Capability, Target
from envbuild.core.versions import OCI_CPUS, version
from envbuild.matrix.schema import (
    NAME,
    NUMBER,
    PATTERN,
    RANGE,
    checked,
    flag,
    list_of,
    one_of,
    percentage,
    requirement,
    targets,
    template,
    text,
    words,
)

Flag = Annotated[bool, flag]
Percentage = Annotated[int, percentage]
Number = Annotated[str, NUMBER]  # such as "12.4"
VersionText = Annotated[str, checked(version)]
Range = Annotated[str, RANGE]  # such as ">=2.1,<3"
Pattern = Annotated[str, PATTERN]  # a regular expression
Package = Annotated[str, NAME]
Cpu = Annotated[str, one_of(*OCI_CPUS)]
Message = Annotated[str, template("gpu", "cuda", "build")]
CapabilityText = Annotated[Capability, lambda value: Capability.parse(text(value))]
Targets = Annotated[tuple[Target, ...], targets]

# Written as lists.
Texts = Annotated[tuple[str, ...], list_of(text)]
Patterns = Annotated[tuple[str, ...], list_of(PATTERN)]
PackageList = Annotated[tuple[str, ...], list_of(NAME)]
Requirements = Annotated[tuple[str, ...], list_of(requirement)]

# Written as one string, with spaces between the values.
Words = Annotated[tuple[str, ...], words(text)]
NumberWords = Annotated[tuple[str, ...], cache(words(NUMBER))]
PackageWords = Annotated[tuple[str, ...], words(NAME)]
RequirementWords = Annotated[tuple[str, ...], words(requirement)]
