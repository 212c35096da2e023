"""`forge-app analyze` on models of multiplication tables. The measurements themselves are in `forge.analysis`."""

from collections.abc import Sequence

from forge.analysis.layout import read_arrays
from forge.analysis.section import Section
from forge.analysis.sources import Source
from forge.progress import progress_bar
from forge_apps.group.analysis.study import Groups, Study, Subject
from forge_apps.group.settings import GroupAnalyzeSettings


def _subject(source: Source) -> Subject:
    if source.run is None:
        model = read_arrays(source.path, source.name)
        return Subject(model, frozenset(model.settings))
    from forge_apps.group.analysis.runs import open_run

    return open_run(source)


def analyze(sources: Sequence[Source], settings: GroupAnalyzeSettings) -> list[Section]:
    groups = Groups()
    studies = [Study(_subject(source), settings, groups) for source in sources]
    if len(studies) == 1:
        from forge_apps.group.analysis.one import sections_of_one

        return sections_of_one(studies[0])
    from forge_apps.group.analysis.field import Field
    from forge_apps.group.analysis.several import sections_of_several

    # Laid out first, so that a misspelt flag is refused before the work.
    field = Field.of(studies, settings)
    with progress_bar("analysing", len(studies)) as show:
        for done, study in enumerate(studies):
            show(done, study.model.name)
            study.results  # noqa: B018
    return sections_of_several(field)
