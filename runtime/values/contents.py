"""The content of a review as the task gave it, and what it becomes with a reviewer's values in its fields."""

import dataclasses
import json
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import copy, deepcopy
from typing import Any, NamedTuple, get_type_hints

from pydantic import BaseModel, RootModel, TypeAdapter, ValidationError

from handrail.runtime.values.codec import Unstorable, codec_for
from handrail.runtime.values.field_types import COLLECTIONS, as_json, example_item, type_of
from handrail.runtime.values.files import MARK
from handrail.storage.records.reviews import FieldType

_ANY: TypeAdapter[Any] = TypeAdapter(Any)


class Unfit(Unstorable):
    def __init__(self, complaint: str, field: str = "") -> None:
        """`field` is empty if the complaint is about the content as a whole."""
        super().__init__(complaint)
        self.field = field


class Edited(NamedTuple):
    content: Any
    changes: dict[str, Any]
    """The JSON of each field that differs from the task's own."""


class _Field(NamedTuple):
    attribute: str
    annotation: Any
    constrained: Any
    """The annotation with the field's constraints, which a model keeps apart from it."""


class Content:
    """A field goes by the name that reviewers see, which is its alias if it has one."""

    def __init__(self, value: Any, editable: Iterable[str]) -> None:
        """Raises TypeError or ValueError if one of those fields cannot be edited."""
        self.value = copy_of(value)
        self.editable: dict[str, FieldType] = {}
        names = list(editable)
        self._fields = _fields_of(value) if names else {}
        self._shown = as_json(value) if names else {}
        owner = "" if isinstance(value, dict) else f"{type(value).__module__}:{type(value).__qualname__}"
        for name in map(self._shown_name, names):
            if MARK in json.dumps(self._shown[name]):
                raise TypeError(f"{name!r} holds a file, which nobody can type. Ask for another with run.ask")
            described = type_of(self._fields[name].constrained, self.field(name))
            self.editable[name] = described.model_copy(update={"owner": owner})

    @classmethod
    def rebuilt(cls, shown: dict[str, Any], editable: Mapping[str, FieldType]) -> "Content | None":
        """Makes the task's model or dataclass again, if this process has the class and its JSON loses nothing."""
        module, _, path = next(iter(editable.values())).owner.partition(":")
        owner: Any = sys.modules.get(module)
        for name in path.split("."):
            owner = getattr(owner, name, None)
        if not isinstance(owner, type):
            return None
        names = {info.serialization_alias: name for name, info in getattr(owner, "__pydantic_fields__", {}).items()}
        by_name = json.dumps({names.get(name, name): value for name, value in shown.items()})
        with suppress(Exception):  # from a validator, which may well expect to be run by the task
            value: Any = TypeAdapter(owner).validate_json(by_name, by_alias=False, by_name=True)
            return cls(value, editable) if as_json(value) == shown else None
        return None

    @property
    def names(self) -> list[str]:
        return list(self._fields)

    def attribute(self, name: str) -> str:
        return self._fields[name].attribute

    def field(self, name: str, of: Any = None) -> Any:
        """Returns a field of the task's own content, or of an edited one."""
        holder = self.value if of is None else of
        return holder[name] if isinstance(holder, dict) else getattr(holder, self.attribute(name))

    def had(self, was: Mapping[str, Any]) -> bool:
        """Whether these fields have these values in JSON."""
        shown = _in_order(self._shown, self.value)
        return all(name in shown and shown[name] == value for name, value in was.items())

    def edited(self, values: Mapping[str, Any]) -> Edited:
        """Puts these values, which are JSON, in their fields. Raises `Unfit` unless the task's own types take them."""
        typed = {name: self._typed(name, value) for name, value in values.items()}
        try:
            content = self._with({self.attribute(name): value for name, value in typed.items()})
            shown, before, after = _in_order(as_json(content), content), _plain(self.value), _plain(content)
        except ValidationError as error:
            complaint = error.errors(include_input=False)[0]
            at_fault = (name for name in values if complaint["loc"][:1] in ((name,), (self.attribute(name),)))
            raise Unfit(complaint["msg"], next(at_fault, "")) from None
        except Exception as error:  # from `__post_init__`, or from a validator
            raise Unfit(str(error) or type(error).__name__) from None
        differing = (name for name in shown if before.get(name) != after[name] and self._shown.get(name) != shown[name])
        return Edited(content, {name: shown[name] for name in differing})

    def _shown_name(self, name: str) -> str:
        known = [each for each in self._fields if each in self._shown]
        if found := [each for each in known if name == each] or [
            each for each in known if name == self.attribute(each)
        ]:
            return found[0]
        raise ValueError(f"it has no field {name!r}. Its fields are: {', '.join(known) or 'none'}")

    def _typed(self, name: str, value: Any) -> Any:
        if name not in self.editable:
            raise Unfit("the task no longer lets it be edited", name)
        annotation = self._fields[name].annotation
        try:
            if annotation is Any:
                return _like(self.field(name), value)
            return codec_for(annotation).decode(json.dumps(value))
        except (Unstorable, TypeError) as error:
            raise Unfit(str(error), name) from None

    def _with(self, values: dict[str, Any]) -> Any:
        if isinstance(self.value, dict):
            content = copy_of(self.value)
            content.update(values)
            return content
        content = _built_again(self.value, values)
        with suppress(ValueError):
            # A validator that scales or prefixes a value must not do so a second time, to a field that nobody edited.
            unedited = _built_again(self.value, {})
            for name, field in self._fields.items():
                if field.attribute not in values and self.field(name, content) == self.field(name, unedited):
                    object.__setattr__(content, field.attribute, copy_of(self.field(name)))
            # What the task has set in private, such as an account, stays unless the model derives it from the edit.
            for name, value in (getattr(self.value, "__pydantic_private__", None) or {}).items():
                if content.__pydantic_private__.get(name) == unedited.__pydantic_private__.get(name):
                    content.__pydantic_private__[name] = value
        return content


def _fields_of(value: Any) -> dict[str, _Field]:
    if isinstance(value, dict):
        return {key: _Field(key, Any, Any) for key in value if isinstance(key, str)}
    if isinstance(value, BaseModel) and not isinstance(value, RootModel):
        declared = type(value).model_fields
    elif dataclasses.is_dataclass(value):
        declared = getattr(value, "__pydantic_fields__", {})
    else:
        raise TypeError(f"it is a {type(value).__name__}, and only a dict, a dataclass or a pydantic model has fields")
    if declared or isinstance(value, BaseModel):
        return {
            info.serialization_alias or name: _Field(name, info.annotation, info.rebuild_annotation())
            for name, info in declared.items()
        }
    hints: dict[str, Any] = {}
    with suppress(NameError):  # a name that only the type checker has leaves the values to say what the types are
        hints = get_type_hints(type(value), include_extras=True)
    names = (field.name for field in dataclasses.fields(value) if field.init)
    return {name: _Field(name, hints.get(name, Any), hints.get(name, Any)) for name in names}


def _built_again(value: Any, values: dict[str, Any]) -> Any:
    """Builds a model or a dataclass anew, so that its validators run and whatever it derives is up to date."""
    value = copy_of(value)
    if isinstance(value, BaseModel):
        return type(value).model_validate(dict(value) | values, by_alias=False, by_name=True)
    if declared := getattr(value, "__pydantic_fields__", None):
        current = {name: getattr(value, name) for name, info in declared.items() if info.init is not False}
        return TypeAdapter(type(value)).validate_python(current | values, by_alias=False, by_name=True)
    return dataclasses.replace(value, **values)


def _like(example: Any, value: Any) -> Any:
    """Decodes JSON as the type of the example, and its parts as the types of the example's parts."""
    if example is None:
        return value
    if isinstance(example, dict):
        parts = codec_for(dict[str, Any]).decode(json.dumps(value))
        keys = {str(key): key for key in example}
        return {keys.get(key, key): _like(example.get(keys.get(key)), part) for key, part in parts.items()}
    if type(example) in COLLECTIONS:
        item = example_item(example)
        return type(example)(_like(item, part) for part in codec_for(list[Any]).decode(json.dumps(value)))
    return codec_for(type(example)).decode(json.dumps(value))


def _plain(content: Any) -> dict[str, Any]:
    plain: dict[Any, Any] = _ANY.dump_python(content, by_alias=True, round_trip=True)
    return {name: plain.get(name) for name in as_json(content)}


def _in_order(shown: dict[str, Any], content: Any) -> dict[str, Any]:
    """Sorts the fields that are sets, whose order differs from one process to the next."""
    sets = {name for name, value in _plain(content).items() if isinstance(value, set | frozenset)}
    return {name: sorted(value, key=json.dumps) if name in sets else value for name, value in shown.items()}


def copy_of(value: Any) -> Any:
    with suppress(TypeError):  # a model may keep a lock or a connection in a private attribute
        return deepcopy(value)
    return copy(value)
