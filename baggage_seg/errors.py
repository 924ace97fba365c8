"""Errors that the user can fix. Commands print them without a traceback."""

from collections.abc import Callable, Iterable


class InputError(Exception):
    """One line that names the input, what is wrong with it, and the remedy."""

    def __init__(self, source: object, cause: str, remedy: str) -> None:
        super().__init__(str(source), cause, remedy)
        self.source, self.cause, self.remedy = str(source), cause, remedy

    def __str__(self) -> str:
        cause, remedy = (" ".join(text.split()).rstrip(".") for text in (self.cause, self.remedy))
        return f"{self.source}: {cause}. {remedy}."

    def detached(self) -> InputError:
        """A copy to keep: it has no traceback, whose frames would hold a whole scan in memory."""
        return InputError(self.source, self.cause, self.remedy)


class DiskFull(InputError):
    """No fault of one file: whatever is written next will fail too."""

    def detached(self) -> DiskFull:
        return DiskFull(self.source, self.cause, self.remedy)


class InputErrors(InputError):
    """Every problem of a dataset at once, a line each."""

    def __init__(self, source: object, problems: Iterable[InputError]) -> None:
        self.problems = list(problems)
        count = len(self.problems)
        super().__init__(source, f"{count} problem{'s' * (count != 1)}", "Fix what is listed and run again")

    def __str__(self) -> str:
        return "\n  ".join([super().__str__(), *map(str, self.problems)])

    def __reduce__(self) -> tuple[type, tuple[str, list[InputError]]]:
        return InputErrors, (self.source, self.problems)


class Stopped(SystemExit):
    """A signal ended the job in good order. The exit status is the one that shells give for that signal."""

    def __init__(self, signal: int) -> None:
        super().__init__(128 + signal)


def run_program(main: Callable[[], object]) -> None:
    """An input error ends the program with its line and a non-zero status."""
    try:
        main()
    except InputError as problem:
        raise SystemExit(f"error: {problem}") from None


def input_error_behind(error: BaseException | None) -> InputError | None:
    """The input error that caused ``error``, if any. MONAI wraps whatever a bundle's parts raise."""
    while error is not None and not isinstance(error, InputError):
        error = error.__cause__
    return error
