"""`oomph fit --write`: makes an edit in the user's files, in all of them or in none."""

from pathlib import Path

from oomph.lint.fixes import replace
from oomph.model.edit import Edit, Text, shown_path
from oomph.model.errors import OomphError
from oomph.model.patches import why_not_the_jobs


def write(edit: Edit) -> list[str]:
    """Returns the names of the files that it changed."""
    written: list[tuple[Text, Text]] = []
    name = ""
    try:
        for before in edit.files:
            name = shown_path(before.path)
            if why := why_not_the_jobs(name):
                raise OSError(0, f"it is {why}")
            if Path(before.path).read_bytes() != before.encoded():
                raise OSError(0, "it has changed since the fix was tried")
        for before, after in edit.files.items():
            name = shown_path(before.path)
            replace(before.path, before.encoded(), after.encoded())
            written.append((before, after))
    except BaseException as error:
        for before, after in written:
            replace(before.path, after.encoded(), before.encoded())
        if not isinstance(error, OSError):
            raise
        hint = "Make the change by hand, or mend that and run oomph fit again."
        raise OomphError(f"No file was changed. Cannot write {name}: {error.strerror}.", hint) from None
    return [shown_path(before.path) for before, _ in written]
