"""Which of a user's rows are to be held out. `splitting` applies the rule."""

from dataclasses import dataclass

from mt_bench.errors import InputError, require_number


@dataclass(frozen=True)
class SplitRule:
    """Hold out `test_size` of the labelled rows at random, or the rows whose `column` holds one of `test`.

    With `time` it is the latest rows: that share, those with one of `test`, or those from the `cutoff` on.
    """

    test_size: float | None = None
    seed: int | None = None
    column: str | None = None
    test: str | tuple[str, ...] | None = None
    time: str | None = None
    cutoff: str | None = None

    def __post_init__(self) -> None:
        if self.test_size is not None:
            require_number("The test size", self.test_size, 0, 0.9, above=True)
        if self.seed is not None:
            require_number("The split's seed", self.seed, 0, 2**32 - 1, whole=True)
        given = {name for name, value in vars(self).items() if value not in (None, ())}
        if "time" in given:
            if len(given) > 2 or given & {"seed", "column"}:
                raise InputError("A split by time takes one of a cut-off, test values and a test size, and no seed.")
        elif "cutoff" in given or ("test" in given and "column" not in given):
            raise InputError(
                "A cut-off or test values need their column. Give --time, or in `split` `time` or `column`."
            )
        elif "column" in given and given != {"column", "test"}:
            raise InputError("A split takes either `test_size` and `seed`, or both `column` and `test`.")

    @property
    def test_values(self) -> list[str]:
        if self.test is None:
            return []
        if isinstance(self.test, tuple):
            return [str(value) for value in self.test]
        return [self.test]
