"""The ids of shared memories. Commands need them, and must not wait for the rest of the package to load."""

from pipeline.domain.records import derived_id


def shared_id(project: str, person: str, own_id: str) -> str:
    """The id on the server. Nobody can choose one that is another person's, another project's or another record's."""
    return derived_id("shared", project, person, own_id)
