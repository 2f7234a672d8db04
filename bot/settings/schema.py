"""What can be set, in handrail.toml or by HANDRAIL_ environment variables."""

import json
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar
from urllib.parse import unquote

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveInt,
    SecretStr,
    StringConstraints,
    ValidationInfo,
    create_model,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from handrail.adapters import registry
from handrail.adapters.shared.settings import Secret, Section, Url, expand_variables
from handrail.bot.locales import DEFAULT, LANGUAGES
from handrail.bot.settings.webhooks import Webhook, WebhookName
from handrail.network import proxies
from handrail.runtime.budget import MOST
from handrail.runtime.roles import MEMBER, OPERATOR, REQUESTER, TOKEN
from handrail.runtime.schedule import known_zone
from handrail.runtime.values.codec import secrets_in
from handrail.runtime.worker.locks import RUNS_AT_ONCE
from handrail.storage.database import URL_SCHEMES, Database, database_at
from handrail.storage.secrets import secrets_among

ENV_PREFIX = "HANDRAIL_"

Model = TypeVar("Model", bound=BaseSettings)


def _as_list(value: Any) -> Any:
    """A list may be one string, as it must be in the environment: JSON, or separated by commas."""
    if not isinstance(value, str):
        return value
    return (
        json.loads(value)
        if value.lstrip().startswith("[")
        else [item.strip() for item in value.split(",") if item.strip()]
    )


def _as_people(value: Any) -> Any:
    return [value] if isinstance(value, int) else _as_list(value)


def _as_argv(value: Any) -> Any:
    """A command may be one string, as it is typed in a shell."""
    if not isinstance(value, str):
        return value
    return json.loads(value) if value.lstrip().startswith("[") else shlex.split(value)


def _holder(value: Any) -> str:
    kind, _, name = str(value).strip().lower().partition(":")
    return TOKEN + name.strip() if f"{kind.strip()}:" == TOKEN else registry.person_id(value)


def _role(name: str) -> str:
    if name == REQUESTER:
        raise ValueError("`requester` always means whoever started a run. Give the role another name")
    return name


def _address(value: Any) -> str:
    if not (match := re.fullmatch(r".+:(\d{1,5})", str(value).strip())) or int(match[1]) > 65535:
        raise ValueError('it must be a host and a port, such as "127.0.0.1:8080"')
    return match[0]


def _host_name(value: str) -> str:
    if not re.fullmatch(r"[\w.-]+", name := value.strip(), re.ASCII):
        raise ValueError('it must be a host name with no scheme or port, such as "temporal.example.com"')
    return name


def _origin(value: str) -> str:
    if not re.fullmatch(r"(https?://[^\s/?#@]+)?", url := value.strip().rstrip("/")):
        raise ValueError('it must be a scheme and a host with no path, such as "https://handrail.example.com"')
    return url


def _language(value: Any) -> str:
    return re.split("[-_]", str(value).strip().lower())[0]


def _path(value: Any) -> Any:
    if re.search(r"[\x00-\x1f]", str(value)):
        raise ValueError("it has a tab or a line break, most likely from a backslash. Write a path with /")
    return value


def _database(value: Any) -> Any:
    text = expand_variables(value.get_secret_value() if isinstance(value, SecretStr) else str(value)).strip()
    if text.startswith(URL_SCHEMES):
        return SecretStr(text)
    if "://" in text or text in ("", ":memory:"):
        raise ValueError('give the path of a SQLite file, such as "handrail.db", or a postgresql:// URL')
    return Path(_path(text))


Minutes = Annotated[float, Field(gt=0, le=525_600)]
Count = Annotated[int, Field(gt=0, le=MOST)]
Names = Annotated[list[str], BeforeValidator(_as_list)]
Expanded = Annotated[str, BeforeValidator(expand_variables)]
Role = Annotated[str, AfterValidator(_role)]
if TYPE_CHECKING:
    Language = str
else:
    Language = Literal[LANGUAGES]


class Http(Section):
    listen: Annotated[str, BeforeValidator(_address)] = "127.0.0.1:8080"
    public_url: Annotated[str, AfterValidator(_origin)] = ""
    tokens: dict[Annotated[str, StringConstraints(to_lower=True, pattern=r"^[A-Za-z0-9_-]{1,40}$")], Secret] = {}

    @field_validator("tokens")
    @classmethod
    def _are_distinct(cls, tokens: dict[str, SecretStr]) -> dict[str, SecretStr]:
        values = [token.get_secret_value().strip() for token in tokens.values()]
        for name, value in zip(tokens, values, strict=True):
            if not re.fullmatch("[!-~]+", value) or values.count(value) > 1:
                raise ValueError(f"{name} needs a value of its own, in ASCII with no spaces. Try: openssl rand -hex 32")
        return dict(zip(tokens, map(SecretStr, values), strict=True))


class Limits(Section):
    messages_per_minute: PositiveInt = 60
    runs_at_once: PositiveInt = RUNS_AT_ONCE
    frozen_after_seconds: Annotated[float, Field(ge=1, le=86_400)] = 20


class Takeover(Section):
    after_minutes: Minutes | None = None
    remind_minutes: Minutes = 15
    escalate_after_minutes: Minutes | None = None
    escalate_to: Role | None = None

    @model_validator(mode="after")
    def _escalates_to_someone(self) -> Self:
        if self.escalate_after_minutes and not self.escalate_to:
            raise ValueError('escalate_after_minutes needs a role to escalate to. Add escalate_to, such as "manager"')
        if self.escalate_to is not None and not self.escalate_after_minutes:
            raise ValueError("escalate_to needs a time to wait first. Add escalate_after_minutes, such as 15")
        if self.escalate_to in (MEMBER, OPERATOR):
            raise ValueError(f'escalate_to must be a second role, such as "manager", and not {self.escalate_to}')
        return self


def _platform_names(names: list[str]) -> list[str]:
    known, given = sorted(registry.MODULES), [name.strip().lower() for name in names]
    if not given or not set(given) <= set(known):
        raise ValueError(f"list where guests may write to the bot, from: {', '.join(known)}")
    return given


class Guests(Section):
    platforms: Annotated[Names, AfterValidator(_platform_names)]
    messages_per_minute: Count = 40
    messages_per_minute_in_all: Count = 1200
    open_runs: Count = 5
    open_runs_in_all: Count = 20_000
    files_per_hour: Count = 40
    files_per_hour_in_all: Count = 4000
    megabytes_per_hour: Count = 200
    megabytes_per_hour_in_all: Count = 4000
    runs_at_once: Count | None = None
    """By default, a tenth of `limits.runs_at_once`."""


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("give a number of days, or leave it out")
    return value


Days = Annotated[float, Field(le=36_500), BeforeValidator(_not_boolean)]


class Retention(Section):
    runs_days: Annotated[Days, Field(ge=1)] | None = None
    guest_runs_days: Annotated[Days, Field(ge=1)] | None = None
    messages_days: Annotated[Days, Field(ge=2)] = 30
    """The minimum is two days, since a platform may deliver a message again for up to a day."""


class Temporal(Section):
    address: Annotated[str, BeforeValidator(_address)] = "localhost:7233"
    namespace: str = "default"
    task_queue: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,100}$")] = "handrail"
    api_key: Secret | None = None
    tls: bool = False
    tls_ca: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_server_name: Annotated[str, AfterValidator(_host_name)] | None = None
    heartbeat_seconds: Annotated[float, Field(ge=2, le=600)] = 10

    @model_validator(mode="after")
    def _has_cert_and_key(self) -> Self:
        if bool(self.tls_cert) != bool(self.tls_key):
            raise ValueError("give both tls_cert and tls_key, or neither")
        return self


class Log(Section):
    format: Literal["text", "json"] = "text"


class McpServer(Section):
    command: Annotated[list[str], BeforeValidator(_as_argv)] = []
    args: Annotated[list[str], BeforeValidator(_as_argv)] = []
    env: dict[str, Expanded] = {}
    cwd: Path = Path()
    url: Annotated[Url, BeforeValidator(expand_variables)] | None = None
    headers: dict[str, Expanded] = {}
    prefix: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]*$")] = ""
    trust_hints: bool = True
    reads: Names = []
    writes: Names = []
    unreviewed: Names = []

    @model_validator(mode="after")
    def _is_unambiguous(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either the command that starts the server, or its url")
        if both := set(self.reads) & set(self.writes):
            raise ValueError(f"{min(both)} is in both reads and writes. Leave it in one")
        return self


class Agent(Section):
    model: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    base_url: Annotated[Url, BeforeValidator(expand_variables)] | None = None
    api_key: Secret | None = None
    instructions: str = ""
    approver: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)] = "reviewer"
    allow_self: bool = False
    started_by: Role | None = None
    confirm_tasks: bool = True
    turns: Count = 50
    tokens: Count | None = None
    cost: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    tool_timeout: Annotated[float, Field(gt=0, le=86_400)] = 60
    summaries: bool = True
    stream: bool = True
    max_tokens: Count | None = None
    profile: dict[str, Any] = {}
    mcp: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,40}$")], McpServer] = {}


def _with_platform_sections(model: type[Model]) -> type[Model]:
    """Add an optional section for each registered platform."""
    sections: dict[str, Any] = {name: (each.settings | None, None) for name, each in registry.platforms().items()}
    return create_model(model.__name__, __base__=model, __module__=__name__, **sections)


@_with_platform_sections
class Settings(BaseSettings, defer_build=True):
    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX, env_nested_delimiter="__", env_ignore_empty=True, enable_decoding=False, extra="forbid"
    )

    tasks: Annotated[list[Annotated[str, AfterValidator(_path)]], BeforeValidator(_as_list)] = ["tasks.py"]
    database: Annotated[Path | SecretStr, BeforeValidator(_database)] = Path("handrail.db")
    secrets_file: Path | None = None
    language: Annotated[Language, BeforeValidator(_language)] = DEFAULT
    timezone: Annotated[str, AfterValidator(known_zone)] = "UTC"
    http: Http | None = None
    webhooks: dict[WebhookName, Webhook] = {}
    agent: Agent | None = None
    temporal: Temporal | None = None
    roles: dict[Role, Annotated[list[Annotated[str, BeforeValidator(_holder)]], BeforeValidator(_as_people)]] = {}
    channels: dict[Role, Annotated[str, BeforeValidator(registry.chat_id)]] = {}
    resources: dict[str, PositiveInt] = {}
    takeover: Takeover = Takeover()
    guests: Guests | None = None
    limits: Limits = Limits()
    retention: Retention = Retention()
    log: Log = Log()

    _folder: Path = Path()
    _file: Path | None = None

    @field_validator("temporal")
    @classmethod
    def _has_a_shared_database(cls, section: Temporal | None, info: ValidationInfo) -> Temporal | None:
        if section and isinstance(info.data.get("database"), Path):
            raise ValueError('several machines cannot share a SQLite file. Set database = "postgresql://…"')
        return section

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    @property
    def folder(self) -> Path:
        """The folder that paths in the settings are relative to."""
        return self._folder

    @property
    def file(self) -> Path | None:
        return self._file

    @property
    def public_url(self) -> str:
        return self.http.public_url if self.http else ""

    @property
    def records(self) -> Database:
        where = self.database
        return database_at(
            where.get_secret_value() if isinstance(where, SecretStr) else self._folder / where.expanduser()
        )

    @property
    def platforms(self) -> dict[str, Section]:
        """The section of each platform that is set up."""
        return {name: section for name in sorted(registry.MODULES) if (section := getattr(self, name))}

    def secrets(self) -> list[str]:
        found = [str(secret.get_secret_value()).strip() for secret in secrets_in(self.model_dump())]
        if isinstance(self.database, SecretStr):
            passwords = re.findall(r"(?:://[^:@/]*:(?=[^@]*@)|password=)([^@&]+)", self.database.get_secret_value())
            found += [*passwords, *map(unquote, passwords)]
        for server in self.agent.mcp.values() if self.agent else ():
            found += secrets_among(server.env | server.headers | {"url": server.url or ""})
        return found + proxies.passwords()
