"""What can be set, in handrail.toml or by HANDRAIL_ environment variables."""

import json
import os
import re
import shlex
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import unquote

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    PositiveInt,
    SecretStr,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from handrail.runtime.budget import MOST
from handrail.runtime.roles import REQUESTER, TOKEN
from handrail.runtime.values.codec import secrets_in
from handrail.runtime.worker.locks import RUNS_AT_ONCE
from handrail.storage.database import URL_SCHEMES, Database, database_at
from handrail.storage.secrets import secrets_among

ENV_PREFIX = "HANDRAIL_"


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


def _without_spaces(value: Any) -> Any:
    """A token that was pasted may have been wrapped, or have brought its neighbours along."""
    return re.sub(r"[\s\u200b\ufeff]", "", value) if isinstance(value := _expanded(value), str) else value


def _as_argv(value: Any) -> Any:
    """A command may be one string, as it is typed in a shell."""
    if not isinstance(value, str):
        return value
    return json.loads(value) if value.lstrip().startswith("[") else shlex.split(value)


def _expanded(value: Any) -> Any:
    """`${NAME}` keeps a secret out of the file."""

    def variable(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise ValueError(f"the environment has no {match[1]}. Set it, or write its value here")
        return os.environ[match[1]]

    text = json.dumps(value) if isinstance(value, bool | int | float) else value
    return re.sub(r"\$\{(\w+)\}", variable, text) if isinstance(text, str) else text


def _platform_id(value: Any, pattern: str, advice: str) -> str:
    platform, _, native = str(value).strip().partition(":")
    tidy = f"{platform.strip().lower()}:{native.strip().upper()}"
    if re.fullmatch(pattern, meant := f"telegram:{str(value).strip()}"):
        raise ValueError(f'{value} needs its platform, and quotes. Write "{meant}"')
    if not re.fullmatch(pattern, tidy):
        raise ValueError(f"{value!r:.80} is not {advice}")
    return tidy


def person_id(value: Any) -> str:
    advice = 'an id such as "telegram:1001" or "slack:U01AB". The bot tells people theirs when they write to it'
    return _platform_id(value, r"telegram:[0-9]{1,20}|slack:[A-Z0-9]{1,32}", advice)


def _holder(value: Any) -> str:
    kind, _, name = str(value).strip().lower().partition(":")
    return TOKEN + name.strip() if f"{kind.strip()}:" == TOKEN else person_id(value)


def chat_id(value: Any) -> str:
    advice = 'a chat such as "telegram:-100123" or "slack:C0OPS". Send whoami in the chat to see its id'
    return _platform_id(value, r"telegram:-?[0-9]{1,20}|slack:[A-Z0-9]{1,32}", advice)


def _role(name: str) -> str:
    if name == REQUESTER:
        raise ValueError("`requester` always means whoever started a run. Give the role another name")
    return name


def _address(value: Any) -> str:
    if not (match := re.fullmatch(r".+:(\d{1,5})", str(value).strip())) or int(match[1]) > 65535:
        raise ValueError('it must be a host and a port, such as "127.0.0.1:8080"')
    return match[0]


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


def _slack_token(value: SecretStr, info: ValidationInfo) -> SecretStr:
    if value.get_secret_value().startswith("xapp-" if info.field_name == "bot_token" else "xoxb-"):
        raise ValueError("the bot token starts with xoxb- and the app token with xapp-. Swap them")
    return value


def _database(value: Any) -> Any:
    text = _expanded(value.get_secret_value() if isinstance(value, SecretStr) else str(value)).strip()
    if text.startswith(URL_SCHEMES):
        return SecretStr(text)
    if "://" in text or text in ("", ":memory:"):
        raise ValueError('give the path of a SQLite file, such as "handrail.db", or a postgresql:// URL')
    return Path(_path(text))


Url = Annotated[str, Field(pattern=r"^https?://")]
Minutes = Annotated[float, Field(gt=0, le=525_600)]
Count = Annotated[int, Field(gt=0, le=MOST)]
Names = Annotated[list[str], BeforeValidator(_as_list)]
Expanded = Annotated[str, BeforeValidator(_expanded)]
Secret = Annotated[SecretStr, BeforeValidator(_without_spaces)]
Role = Annotated[str, AfterValidator(_role)]


class Section(BaseModel, extra="forbid", defer_build=True):
    pass


class Telegram(Section):
    token: Secret
    api_url: Url = "https://api.telegram.org"
    webhook_url: Url | None = None
    webhook_secret: Secret | None = None


class Slack(Section):
    bot_token: Annotated[Secret, AfterValidator(_slack_token)]
    app_token: Annotated[Secret, AfterValidator(_slack_token)] | None = None
    signing_secret: Secret | None = None
    api_url: Url = "https://slack.com/api/"


class Http(Section):
    listen: Annotated[str, BeforeValidator(_address)] = "127.0.0.1:8080"
    public_url: Annotated[str, AfterValidator(_origin)] = ""
    tokens: dict[Annotated[str, StringConstraints(to_lower=True, pattern=r"^[A-Za-z0-9_-]{1,40}$")], Secret] = {}

    @field_validator("tokens")
    @classmethod
    def _tell_callers_apart(cls, tokens: dict[str, SecretStr]) -> dict[str, SecretStr]:
        values = [token.get_secret_value().strip() for token in tokens.values()]
        for name, value in zip(tokens, values, strict=True):
            if not re.fullmatch("[!-~]+", value) or values.count(value) > 1:
                raise ValueError(f"{name} needs a value of its own, in ASCII with no spaces. Try: openssl rand -hex 32")
        return dict(zip(tokens, map(SecretStr, values), strict=True))


class Limits(Section):
    messages_per_minute: PositiveInt = 60
    runs_at_once: PositiveInt = RUNS_AT_ONCE


class Takeover(Section):
    after_minutes: Minutes | None = None
    remind_minutes: Minutes = 15


def _no_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("give a number of days, or leave it out")
    return value


Days = Annotated[float, Field(le=36_500), BeforeValidator(_no_switch)]


class Retention(Section):
    runs_days: Annotated[Days, Field(ge=1)] | None = None
    messages_days: Annotated[Days, Field(ge=2)] = 30
    """At least two, since a platform may deliver a message again for a day."""


class Temporal(Section):
    address: Annotated[str, BeforeValidator(_address)] = "localhost:7233"
    namespace: str = "default"
    task_queue: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,100}$")] = "handrail"
    api_key: Secret | None = None
    tls: bool = False
    tls_ca: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    heartbeat_seconds: Annotated[float, Field(ge=2, le=600)] = 10

    @model_validator(mode="after")
    def _has_both_halves(self) -> Self:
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
    url: Annotated[Url, BeforeValidator(_expanded)] | None = None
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
    base_url: Annotated[Url, BeforeValidator(_expanded)] | None = None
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
    mcp: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,40}$")], McpServer] = {}


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX, env_nested_delimiter="__", env_ignore_empty=True, enable_decoding=False, extra="forbid"
    )

    tasks: Annotated[list[Annotated[str, AfterValidator(_path)]], BeforeValidator(_as_list)] = ["tasks.py"]
    database: Annotated[Path | SecretStr, BeforeValidator(_database)] = Path("handrail.db")
    secrets_file: Path | None = None
    language: Annotated[Literal["en", "zh"], BeforeValidator(_language)] = "en"
    telegram: Telegram | None = None
    slack: Slack | None = None
    http: Http | None = None
    agent: Agent | None = None
    temporal: Temporal | None = None
    roles: dict[Role, Annotated[list[Annotated[str, BeforeValidator(_holder)]], BeforeValidator(_as_people)]] = {}
    channels: dict[Role, Annotated[str, BeforeValidator(chat_id)]] = {}
    resources: dict[str, PositiveInt] = {}
    takeover: Takeover = Takeover()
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
        """What paths are relative to."""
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
    def platforms(self) -> list[str]:
        return [name for name in ("slack", "telegram") if getattr(self, name)]

    def secrets(self) -> list[str]:
        found = [str(secret.get_secret_value()).strip() for secret in secrets_in(self.model_dump())]
        if isinstance(self.database, SecretStr):
            passwords = re.findall(r"(?:://[^:@/]*:(?=[^@]*@)|password=)([^@&]+)", self.database.get_secret_value())
            found += [*passwords, *map(unquote, passwords)]
        for server in self.agent.mcp.values() if self.agent else ():
            found += secrets_among(server.env | server.headers | {"url": server.url or ""})
        return found
