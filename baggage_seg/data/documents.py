"""Read the JSON files that we write and users may edit."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from baggage_seg.errors import InputError
from baggage_seg.io import write_json


def _user_path(value: object) -> object:
    if value == "" or isinstance(value, int | float):  # MONAI's command line reads 2024_01 as a number
        raise ValueError(f"{value!r} is no path (write a folder named like a number as ./NAME)")
    return value


UserPath = Annotated[Path, BeforeValidator(_user_path)]
UserText = Annotated[str, BeforeValidator(str)]


class Document(BaseModel):
    """A strict record: a mistyped key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_text("utf-8-sig", errors="replace"))
        except OSError as error:
            raise InputError(path, f"cannot be read ({error.strerror})", "Check the path") from error
        except ValidationError as error:
            raise _explained(path, error) from error

    @classmethod
    def checked(cls, values: dict[str, Any], source: object) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise _explained(source, error) from error

    def changed(self, changes: dict[str, Any], source: object = "plan_changes") -> Self:
        """A checked copy. A nested record takes only the keys that change."""
        values = self.model_dump()
        for key, change in changes.items():
            nested = isinstance(change, dict) and isinstance(values.get(key), dict)
            values[key] = values[key] | change if nested else change
        return self.checked(values, source)

    def write(self, path: Path) -> None:
        write_json(self.model_dump(mode="json"), path)


def _explained(source: object, error: ValidationError) -> InputError:
    problems = error.errors()
    for problem in problems:
        if problem["loc"] == ("format_version",):
            return InputError(
                source, f"has format version {problem['input']}, unknown to this release", "Upgrade baggage_seg"
            )
    causes = [": ".join(filter(None, [".".join(map(str, p["loc"])), p["msg"]])) for p in problems[:5]]
    return InputError(source, "; ".join(causes), "Correct it and run again")
