"""The `forge-app` command. Results go to standard output; progress and errors to standard error."""

import gc
import io
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from forge import api
from forge.analysis.section import Analysis
from forge.analysis.sources import AnalyzeSettings, first_app
from forge.apps import App
from forge.errors import InputError, suggest
from forge.flags import parse_flags
from forge.registry import APPS, REGISTRIES, provider, summary
from forge.runs.folder import Run
from forge.runs.settings import PredictSettings
from forge.settings import Settings, setting

SHARED = {
    "analyze": "Explain what was learned: by runs, a sweep, or models trained elsewhere and saved as NPZ files.",
    "predict": "Apply a run's model to a file.",
    "resume": "Finish a run that was interrupted.",
    "list": "Show the apps, heads, optimisers and losses, with the package that provides each.",
}


@dataclass(frozen=True, kw_only=True)
class _RunArgument(Settings):
    run: Path = setting(help="A run's folder.", positional=True)


@dataclass(frozen=True, kw_only=True)
class _SourceArguments(Settings):
    source: tuple[Path, ...] = setting(help="Runs, folders of runs, or NPZ files.", positional=True)


@dataclass(frozen=True, kw_only=True)
class _ResumeSettings(_RunArgument):
    device: str | None = setting(None, "Go on with another device than the run's.", common=True)


def _overview() -> list[str]:
    apps = {entry.name: summary(entry) for entry in APPS.entries()}
    width = max(map(len, apps | SHARED))
    return [
        "usage: forge-app COMMAND [options]",
        "",
        "Learn the structure behind data, then obey it.",
        "",
        *(f"  {name:<{width}}  {about}" for name, about in (apps | SHARED).items()),
        "",
        "`forge-app COMMAND --help` shows a command's main options, and --help-all the rest.",
    ]


def _list(arguments: Sequence[str]) -> list[str]:
    parse_flags("list", SHARED["list"], Settings, arguments, {})
    lines = []
    for registry in REGISTRIES:
        lines.append(f"{registry.group}:")
        for entry in registry.entries():
            try:
                registry.load(entry.name)
                problem = ""
            except InputError as error:
                problem = f"  UNUSABLE: {error}"
            lines.append(f"  {entry.name:<22}{provider(entry)}{problem}")
    return lines


def _ending(done: Run | Analysis) -> list[str]:
    return [*done.summary, f"Report: {done.report}"]


def _resume(arguments: Sequence[str]) -> list[str]:
    settings = _ResumeSettings.from_values(parse_flags("resume", SHARED["resume"], _ResumeSettings, arguments, {}))
    return _ending(api.resume(settings.run, device=settings.device))


def _first_path(arguments: Sequence[str]) -> Path | None:
    """A shared command's flags depend on the app of what it is given, so that is found before they are parsed."""
    pairs = zip(arguments, ["", *arguments], strict=False)
    free = [word for word, last in pairs if word[:1] != "-" and (last[:1] != "-" or "=" in last)]
    return Path(free[0]).expanduser() if free else None


def _parse_shared(name: str, of_app: type[Settings], own: type[Settings], arguments: Sequence[str]) -> dict[str, Any]:
    settings_class: type[Settings] = dataclass(frozen=True, kw_only=True)(type("SharedCommand", (of_app, own), {}))
    about = f"{SHARED[name]} `forge-app {name} RUN --help` adds the options of that run's app."
    given = parse_flags(name, about, settings_class, arguments, {})
    settings_class.from_values(given)
    return given


def _predict(arguments: Sequence[str]) -> Sequence[str]:
    path = _first_path(arguments)
    of_app = api.load_app(Run.holding(path).app).predict_settings_class if path else PredictSettings
    given = _parse_shared("predict", of_app, _RunArgument, arguments)
    return api.predict(given.pop("run"), **given)


def _analyze(arguments: Sequence[str]) -> Sequence[str]:
    path = _first_path(arguments)
    of_app = api.load_app(first_app(path)).analyze_settings_class if path else AnalyzeSettings
    given = _parse_shared("analyze", of_app, _SourceArguments, arguments)
    return _ending(api.analyze(*given.pop("source"), **given))


def _app(name: str, arguments: Sequence[str]) -> Sequence[str]:
    if name not in APPS.names():
        raise InputError(f"There is no command {name!r}. {suggest(name, [*APPS.names(), *SHARED])}")
    app = APPS.load(name)()
    about = next(summary(entry) for entry in APPS.entries() if entry.name == name)
    if isinstance(app, App):
        about += f" Recipes: {', '.join(app.recipes)}. Values in brackets are the default recipe's."
        return _ending(
            api.train(name, **parse_flags(name, about, app.settings_class, arguments, app.recipes["default"]))
        )
    return app.execute(app.settings_class.from_values(parse_flags(name, about, app.settings_class, arguments, {})))


def _dispatch(arguments: Sequence[str]) -> Sequence[str]:
    name, *rest = arguments or ["--help"]
    if name in ("-h", "--help"):
        return _overview()
    if name == "--version":
        return [f"forge {version('forge-dad')}"]
    shared = {"analyze": _analyze, "list": _list, "predict": _predict, "resume": _resume}
    return shared[name](rest) if name in shared else _app(name, rest)


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit with 2 for bad input, 1 for a fault of the system such as a full disk, and 130 if interrupted."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Labels may not fit the terminal's encoding.
    try:
        print("\n".join(_dispatch(sys.argv[1:] if arguments is None else arguments)))
        return 0
    except InputError as error:
        return _fail(2, str(error), error)
    except OSError as error:
        return _fail(1, f"{error.filename or 'Writing failed'}: {error.strerror or error}.", error)
    except KeyboardInterrupt as error:
        return _fail(130, "Interrupted.", error)


def run() -> int:
    """`main`, in a process that does nothing else.

    Imports leave up to a million objects that never die. Python would look through them for garbage many times while
    it makes them, and again as it exits, which together takes a third of a short command.
    """
    gc.set_threshold(2000, 10, 100)
    code = main()
    gc.freeze()
    return code


def _fail(code: int, message: str, error: BaseException) -> int:
    print("forge-app:", message, *getattr(error, "__notes__", ()), file=sys.stderr)
    return code
