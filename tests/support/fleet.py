from handrail import NotApplied


class Fleet:
    """Regions that take any deploy or rollback, whatever the key. `faults` are for the next call so described."""

    def __init__(self):
        self.versions = {}
        self.revisions = {}
        self.calls = []
        self.keys = {}
        self.faults = {}

    async def deploy(self, action, region) -> dict[str, str]:
        was = self.versions.get(region, "v1")
        self._apply(action, f"deploy {region}", region, "v2")
        return {"was": was}

    async def revert(self, action, receipt, region):
        self._apply(action, f"revert {region}", region, receipt["was"])

    async def find(self, action, region):
        return {"was": "v1"} if action.key in self.keys else None

    async def read(self, region):
        return {"version": self.versions.get(region, "v1"), "revision": self.revisions.get(region, 0)}

    def change(self, region, version):
        self.versions[region] = version
        self.revisions[region] = self.revisions.get(region, 0) + 1

    async def release(self, run, *regions, name="deploy", **options):
        terms = {"check": self.find, "undo": self.revert, "undo_check": self.find} | options
        for region in regions:
            await run.act(name, self.deploy, region, **terms)

    @property
    def reverted(self):
        return [call.removeprefix("revert ") for call in self.calls if call.startswith("revert ")]

    def _apply(self, action, call, region, version):
        fault = self.faults.pop(call, None)
        if fault == "refuse":
            raise NotApplied("the region is frozen", retry=False)
        if fault == "lose the request":
            raise ConnectionError("reset")
        self.calls.append(call)
        self.keys[action.key] = call
        self.change(region, version)
        if fault == "lose the answer":
            raise TimeoutError("no answer")
