"""From what a user gave to every setting of a run."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from forge.errors import InputError, suggest
from forge.runs.folder import Run, read_config
from forge.runs.settings import RunSettings
from forge.settings import declarations

if TYPE_CHECKING:
    from forge.apps import App

BUDGET_KEYS = ("steps", "max_steps", "max_minutes")
_NOT_INHERITED = ("from", "from_step", "python_objects", "compare")


def _from_file(name: str, app: "App", path: Path) -> dict[str, Any]:
    owner, values = read_config(path)
    if owner not in (None, name):
        raise InputError(f"{path} is for `forge-app {owner}`, not `forge-app {name}`.")
    declared = declarations(app.settings_class)
    for key, value in values.items():
        if key not in declared:
            raise InputError(f"{path}: there is no setting {key!r}. {suggest(key, declared)}")
        try:
            values[key] = value = declared[key].convert(value)
        except InputError as error:
            raise InputError(f"{path}, key {key}: {error}") from None
        if declared[key].kind is Path:
            values[key] = tuple(path.parent / one for one in value) if declared[key].many else path.parent / value
    return values


def _over(lower: Mapping[str, Any], upper: Mapping[str, Any]) -> dict[str, Any]:
    """Merge two layers. Any way of setting the length of training replaces every other way below it."""
    replaced = BUDGET_KEYS if upper.keys() & BUDGET_KEYS else ()
    return {key: value for key, value in lower.items() if key not in replaced} | dict(upper)


def _recipe(app: "App", name: str, asked: Mapping[str, Any]) -> dict[str, Any]:
    if name not in app.recipes:
        raise InputError(f"There is no recipe {name!r}. {suggest(str(name), app.recipes)}")
    return {**app.recipe(name, asked), "recipe": name}


def resolve(name: str, app: "App", given: Mapping[str, Any], python_objects: tuple[str, ...] = ()) -> RunSettings:
    """Flags beat the config file, which beats the recipe, which beats the run that is branched from."""
    asked = (
        _over(_from_file(name, app, Path(given["config"]).expanduser()), given) if "config" in given else dict(given)
    )
    if missing := set(asked.get("python_objects", ())) - set(python_objects):
        raise InputError(f"These settings were used with the Python object {min(missing)}. Pass it again, from Python.")
    if "from" not in asked:
        base = _recipe(app, asked.get("recipe") or app.recipe_for(asked.get("head")), asked)
    else:
        parent = Run.holding(asked["from"])
        if parent.app != name:
            raise InputError(f"--from {parent.path} is a run of `forge-app {parent.app}`, not `forge-app {name}`.")
        base = {key: value for key, value in parent.config.items() if key not in _NOT_INHERITED}
        if asked.get("recipe", base["recipe"]) != base["recipe"]:
            base = _over(base, _recipe(app, asked["recipe"], _over(base, asked)))
        stored = _branch_point(asked)
        # A fit may have had settings of its own, such as the size that it grew to.
        base |= stored["description"].get("settings", {})
        if not asked.keys() & BUDGET_KEYS:
            base |= _steps_left(stored, base)
    return app.settings_class.from_values(_over(base, asked) | {"python_objects": python_objects})


def _branch_point(asked: Mapping[str, Any]) -> dict[str, Any]:
    from forge.runs.saved import SavedModel

    step = declarations(RunSettings)["from_step"].convert(asked.get("from_step"))
    return SavedModel.open(asked["from"], step).stored


def _steps_left(stored: Mapping[str, Any], inherited: Mapping[str, Any]) -> dict[str, int]:
    """A branch from the middle of a fit goes on to that fit's last step, so its schedules are the same."""
    left = stored["horizon"] - stored["step"]
    return {"steps" if "steps" in inherited else "max_steps": left} if left > 0 else {}
