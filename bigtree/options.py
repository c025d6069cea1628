"""How an option is declared, checked and described. `params.py` has the declarations."""

import inspect
import re
import textwrap
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeVar, get_args, get_type_hints

from bigtree.errors import BigtreeError, suggestion

Names = str | Sequence[str] | None
Function = TypeVar("Function", bound=Callable[..., Any])


class Values(NamedTuple):
    """The numbers and words that an option accepts.

    Attributes:
        description: What ends the sentence "The option must be ...".
        integers: Tells which integers are accepted as counts.
        reals: Tells which other numbers are accepted. They become floats.
        words: The texts or booleans that are accepted.
        any_text: Whether every text is.
    """

    description: str
    integers: Callable[[int], bool] | None = None
    reals: Callable[[float], bool] | None = None
    words: Collection[Any] = ()
    any_text: bool = False

    def check(self, name: str, given: Any) -> Any:
        """Return the value as a plain integer, float or word. A share may be a percentage, such as "2%"."""
        value = given.item() if getattr(given, "shape", None) == () else given  # a numpy scalar
        if isinstance(value, str) and self.reals and not self.reals(2) and re.fullmatch(r"\d*\.?\d+%", value):
            value = float(value.removesuffix("%") + "e-2")
        if isinstance(value, str | bool):
            if value in self.words or (self.any_text and isinstance(value, str)):
                return value
        elif isinstance(value, Integral) and self.integers:
            if self.integers(int(value)):
                return int(value)
        elif isinstance(value, Real) and self.reals and self.reals(float(value)):
            return float(value)
        shown = given if type(given) is str else value
        raise BigtreeError(f"{flag(name)} must be {self.description}, not {shown!r:.60}.")


def count(least: int, most: int = 2**53) -> Values:
    """Return the whole numbers from `least` to `most`."""
    limit = f" and at most {most:,}" if most < 2**53 else ""
    return Values(f"a whole number of at least {least}{limit}", lambda number: least <= number <= most)


NON_NEGATIVE = Values("a number of at least 0", reals=lambda x: 0 <= x < 1e300)
FRACTION = Values("a fraction between 0 and 1", reals=lambda x: 0 < x < 1)
COLUMN = Values("the name of a column", any_text=True)
SWITCH = Values("True or False", words=(True, False))


class Option(NamedTuple):
    """One option, of the command line and of Python alike.

    Attributes:
        help: What it does, in a sentence or two.
        metavar: What stands for its value in the command line's help.
        values: What it accepts. If None, the code that uses it checks it.
        default: Its value where none is given. None, given as a value, always stands for the default.
        conditional: Whether the default applies only to some runs. The option is then None until `default_of` is asked.
        otherwise: What happens without it, in words, if there is no one default.
        repeated: Whether it takes a list, so that the command line repeats it.
        flags: Its spellings on the command line, if they are not just its name with dashes.
        python_only: Whether the command line lacks it.
    """

    help: str
    metavar: str = "X"
    values: Values | None = None
    default: Any = None
    conditional: bool = False
    otherwise: str = ""
    repeated: bool = False
    flags: tuple[str, ...] = ()
    python_only: bool = False

    def check(self, name: str, given: Any) -> Any:
        """Return a value as `Values.check` does or, for an option that is repeated, a sorted list of such."""
        if self.values and self.repeated:
            return sorted({self.values.check(name, each) for each in _listed(given)}) or None
        return self.values.check(name, given) if self.values else given

    @property
    def shown_default(self) -> str:
        """The default as the help gives it, or "" for one that goes without saying."""
        if self.otherwise or not self.default:
            return self.otherwise
        return "on" if self.default is True else f"{self.default}".removesuffix(".0")


@cache
def options_of(group: type) -> dict[str, Option]:
    """Return the options that a TypedDict declares, in order."""
    hints = get_type_hints(group, include_extras=True)
    return {name: hint.__metadata__[0] for name, hint in hints.items()}


def defaults_of(group: type) -> dict[str, Any]:
    """Return the value that each option of a group has before any is given."""
    return {name: None if option.conditional else option.default for name, option in options_of(group).items()}


def checked(given: Mapping[str, Any], group: type) -> dict[str, Any]:
    """Return the options that were given a value, with numbers as plain integers and floats."""
    declared = options_of(group)
    for name in given:
        if name not in declared:
            raise BigtreeError(f"There is no option {name!r}; {suggestion(name, declared)}")
    return {name: declared[name].check(name, value) for name, value in given.items() if value is not None}


def flag(name: str) -> str:
    """Return an option's name as the command line spells it. Messages use this spelling."""
    return "--" + name.replace("_", "-")


def choice(option: str, value: Any, known: Collection[str]) -> str:
    """Return the value if it is one of the known names."""
    if not isinstance(value, str) or value not in known:
        raise BigtreeError(f"{flag(option)} {value} is not supported; {suggestion(str(value), known)}")
    return value


def names_in(names: Names) -> list[str]:
    """Return one name, several or none as a list."""
    return [] if names is None else list(map(str, _listed(names)))


def _listed(given: Any) -> Iterable[Any]:
    return given if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def spelled_out(function: Function, defaults: Mapping[str, Any] | None = None) -> Function:
    """Show each of a function's `**options: Unpack[Group]` in its signature, and at `{options}` in its docstring."""
    signature = inspect.signature(function)
    *others, keywords = signature.parameters.values()
    (group,) = get_args(keywords.annotation)
    types, defaults = get_type_hints(group), defaults or defaults_of(group)
    types |= {name: types[name] | None for name in types if defaults[name] is None}
    options = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=defaults[name], annotation=types[name])
        for name in options_of(group)
    ]
    function.__signature__ = signature.replace(parameters=others + options)  # type: ignore[attr-defined]
    function.__doc__ = with_options(function.__doc__, options_of(group))
    return function


def with_options(docstring: str | None, options: Mapping[str, Option]) -> str:
    """Return a docstring with a line for each option in place of `{options}`."""

    def entries(placeholder: re.Match) -> str:
        indents = {"initial_indent": placeholder[1], "subsequent_indent": placeholder[1] + "    "}
        return "\n".join(textwrap.fill(_entry(*each), 100, **indents) for each in options.items())

    return re.sub(r"( *)\{options\}", entries, docstring or "")


def _entry(name: str, option: Option) -> str:
    text = option.help + " A list gives several." * option.repeated
    text += f" Default: {option.shown_default}." if option.shown_default else ""
    return f"{name}: " + re.sub(r"--([a-z-]+)", lambda match: f"`{match[1].replace('-', '_')}`", text)
