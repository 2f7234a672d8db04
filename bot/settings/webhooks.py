"""`[webhooks.NAME]`: who delivers to /hooks/NAME, and which of their deliveries become events."""

import base64
import json
import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, SecretStr, model_validator

from handrail.adapters.shared.settings import Section, expand_variables


def _name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,40}", name):
        raise ValueError("a webhook's name is part of its address. Use up to 40 letters, digits, - and _")
    return name


def _secret(value: Any) -> Any:
    """Spaces inside it are kept, since GitHub allows any text."""
    if isinstance(value := expand_variables(value), str) and not (value := value.strip()):
        raise ValueError("it is empty, so anyone could sign a delivery. Give the secret that the sender has")
    return value


def _path(path: str) -> str:
    if not re.fullmatch(r"[^.\[\]]+(\.[^.\[\]]+)*", path := path.strip()) or path.startswith("$."):
        raise ValueError('name a field of the body, with dots between its levels, as in "data.items.0.id"')
    return path


def as_compared(value: Any) -> str:
    """A setting from the environment is always text, so 7 and true are compared as "7" and "true"."""
    return value if isinstance(value, str) else json.dumps(value, default=str)


def _conditions(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, list[str]]]:
    """TOML reads a dotted key with no quotes as tables within tables."""
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _conditions(value, f"{prefix}{name}.")
        else:
            yield prefix + name, [as_compared(each) for each in (value if isinstance(value, list) else [value])]


def _flattened(value: Any) -> Any:
    if not isinstance(value, dict):
        raise ValueError('give fields of the body with the values that they must have, as in { action = "completed" }')
    return dict(_conditions(value))


WebhookName = Annotated[str, AfterValidator(_name)]
FieldPath = Annotated[str, AfterValidator(_path)]


class Webhook(Section):
    kind: Annotated[Literal["github", "stripe", "standard", "token"], BeforeValidator(lambda kind: str(kind).lower())]
    secret: Annotated[SecretStr, BeforeValidator(_secret)]
    key: FieldPath
    when: Annotated[dict[FieldPath, list[str]], BeforeValidator(_flattened)] = {}

    @property
    def signing_key(self) -> bytes:
        secret = self.secret.get_secret_value()
        if self.kind != "standard":
            return secret.encode(errors="surrogateescape")
        encoded = secret.removeprefix("whsec_").rstrip("=")
        return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)

    @model_validator(mode="after")
    def _has_a_signing_key(self) -> Self:
        try:
            if self.signing_key:
                return self
        except ValueError:
            pass
        raise ValueError("the secret of Standard Webhooks is whsec_ followed by base64. Copy it from the sender again")
