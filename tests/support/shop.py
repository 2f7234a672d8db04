from handrail import NotApplied


class Shop:
    """Pays whenever it is asked to, whatever the key. `faults` are for its next calls, one each."""

    def __init__(self):
        self.payments = []
        self.keys = []
        self.faults = []
        self.look_ups = 0
        self.look_up_is_down = False
        self.look_up_lags = False
        self.order = {"version": 1, "total": 40}
        self.reads = 0

    async def pay(self, action, *what) -> dict[str, str]:
        self.keys.append(action.key)
        fault = self.faults.pop(0) if self.faults else None
        if fault == "refuse":
            raise NotApplied("try later")
        if fault == "lose the request":
            raise ConnectionError("reset")
        self.payments.append((action.key, *what))
        self.order = {**self.order, "version": self.order["version"] + 1}
        if fault == "lose the answer":
            raise TimeoutError("no answer")
        return {"id": f"RF-{len(self.payments)}"}

    async def find(self, action, *_):
        self.look_ups += 1
        if self.look_up_is_down:
            raise ConnectionError("down")
        for number, payment in enumerate(self.payments, 1):
            if payment[0] == action.key and not self.look_up_lags:
                return {"id": f"RF-{number}"}
        return None

    async def get_order(self):
        self.reads += 1
        return self.order

    @property
    def paid(self):
        return [payment[1:] if len(payment) != 2 else payment[1] for payment in self.payments]


def version(order):
    return order["version"]
