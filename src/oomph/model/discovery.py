"""What the probe saw of a job's flags and files. It is in recordings, and in no report."""

from msgspec import Struct


class Flag(Struct, frozen=True):
    """As the job's own parser defines it."""

    spellings: tuple[str, ...]  # with no dash for an override, as Hydra's
    value: bool | int | float | str | tuple[int, ...] | None = None  # None unless it could bear on memory
    help: str = ""
    choices: tuple[str, ...] = ()
    takes_value: bool = True
    leads: bool = False  # it must come before a subcommand
    is_unset: bool = False  # the job was given None for it

    @property
    def name(self) -> str:
        return max(self.spellings, key=lambda spelling: (not spelling.startswith("--no-"), len(spelling)))


class Discovery(Struct, frozen=True):
    """Of one process."""

    flags: tuple[Flag, ...] = ()
    files: tuple[str, ...] = ()  # the user's own modules
    command: tuple[str, ...] = ()  # of sys.argv: the script, then the flags without their values, then settings files
