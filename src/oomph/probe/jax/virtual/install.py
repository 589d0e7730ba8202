"""Puts the parts together, once the job has imported JAX."""

import functools

from ...dry.session import DryRun
from . import compat, devices
from .memory import Memory
from .programs import Machine, Program
from .values import Reads


def install(run: DryRun) -> None:
    memory = Memory(run.ledger)
    settings = devices.attach(run, memory)

    def announce() -> None:
        run.facts.update(settings, framework=f"jax {compat.jax.__version__}", compiler="cpu")
        run.facts.setdefault("dialect", "jax")
        run.loops.readings.number_readers.append(memory.number_in)
        others = run.loops.block_of
        run.loops.block_of = lambda value: memory.block_of(value) or others(value)

    machine = Machine(run, memory, announce)
    compat.intercept_programs(functools.partial(Program, machine), machine.take_constants, lambda: memory.uses_gpu)
    compat.intercept_constants(machine.leaves_out)
    compat.intercept_transfers(machine.send)
    compat.intercept_reads(Reads(run, memory))
