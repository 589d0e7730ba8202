"""Pasted text to observations. Nothing here diagnoses."""

from typing import BinaryIO

from oomph.logs.families import FAMILIES
from oomph.logs.job import describe_job
from oomph.logs.repair import repair
from oomph.logs.source import read_text
from oomph.logs.surroundings import Surroundings
from oomph.logs.text import Text
from oomph.masks import mask
from oomph.model.evidence import Evidence


def read_log(stream: BinaryIO, name: str) -> Evidence:
    raw, notes = read_text(stream, name)
    text = Text(mask(repair(raw)))  # now, while a secret still stands beside the name that gives it away
    surroundings = Surroundings(text)
    found = [symptom for family in FAMILIES for symptom in family(text)]
    found += surroundings.uncaught_exceptions()
    symptoms = sorted(map(surroundings.attach, found), key=lambda symptom: symptom.position)
    return Evidence(name, describe_job(text, surroundings.traces, raw), tuple(symptoms), tuple(notes))
