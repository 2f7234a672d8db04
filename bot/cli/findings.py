from collections.abc import Iterable

from handrail.adapters.shared.findings import Finding
from handrail.adapters.shared.plain_text import printable


def show(findings: Iterable[Finding]) -> None:
    for finding in findings:
        print(f"{finding.level:<8} " + printable(finding.text).replace("\n", "\n" + " " * 9), flush=True)
