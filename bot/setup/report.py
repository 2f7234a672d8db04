from collections.abc import Iterable

from handrail.adapters.findings import Finding
from handrail.adapters.plain import printable


def show(findings: Iterable[Finding]) -> None:
    for finding in findings:
        print(f"{finding.level:<8} " + printable(finding.text).replace("\n", "\n" + " " * 9), flush=True)
