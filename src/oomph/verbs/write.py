"""`oomph fit --write`: makes an edit in the user's files, in all of them or in none."""

from pathlib import Path

from oomph.lint.fixes import replace
from oomph.model.edit import CHANGED_SINCE, Edit, Text, as_saved, shown_path
from oomph.model.errors import OomphError
from oomph.model.patches import why_not_the_jobs


def write(edit: Edit) -> list[str]:
    """Returns the names of the files that it changed."""
    written: list[tuple[Text, Text]] = []
    name = ""
    try:
        files = []
        for texts in edit.files.items():
            name = shown_path(texts[0].path)
            before, after = as_saved(*texts)
            files.append((before, after))
            if why := why_not_the_jobs(name):
                raise ValueError(f"it is {why}")
            if Path(before.path).read_bytes() != before.encoded():
                raise ValueError(CHANGED_SINCE)
        for before, after in files:
            name = shown_path(before.path)
            replace(before.path, before.encoded(), after.encoded())
            written.append((before, after))
    except BaseException as error:
        for before, after in written:
            replace(before.path, after.encoded(), before.encoded())
        if not isinstance(error, OSError | ValueError):
            raise
        why = error.strerror if isinstance(error, OSError) else str(error)
        hint = "Make the change by hand, or mend that and run oomph fit again."
        raise OomphError(f"No file was changed. Cannot write {name}: {why}.", hint) from None
    return [shown_path(before.path) for before, _ in written]
