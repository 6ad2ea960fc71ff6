"""One launch of one agent, timed by the model and refused unless every step really worked."""

import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.agents import Agent
from benchmarks.errors import BenchmarkError
from benchmarks.model import ANSWER, Conversation, Model, Step
from benchmarks.processes import descendants_pss_mib, end_descendants

TIMEOUT_SECONDS = 120
SAMPLE_SECONDS = 0.005


@dataclass(frozen=True)
class Trial:
    launch_ms: float
    step_ms: list[float]
    peak_mib: float
    """Zero unless memory was sampled."""


def run_trial(agent: Agent, model: Model, steps: Sequence[Step], *, sample_memory: bool = False) -> Trial:
    conversation = model.script(steps)
    peak = 0.0
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        started = time.perf_counter()
        process = subprocess.Popen(
            agent.argv,
            cwd=agent.workspace,
            env=agent.environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        try:
            while process.poll() is None and time.perf_counter() < started + TIMEOUT_SECONDS:
                if sample_memory:
                    peak = max(peak, descendants_pss_mib())
                time.sleep(SAMPLE_SECONDS if sample_memory else 0.1)
        finally:
            process.kill()
            process.wait()
            end_descendants()
        output.seek(0)
        printed = output.read()
    if process.returncode or ANSWER not in printed:
        raise BenchmarkError(f"{agent.name} did not finish its turn (exit status {process.returncode}):\n{printed}")
    check_results(agent.name, conversation)
    launch = conversation.requested_at[0] - started
    return Trial(launch * 1000, [seconds * 1000 for seconds in conversation.step_seconds()], peak)


def check_results(name: str, conversation: Conversation) -> None:
    """An agent exits 0 even when every command failed, and failing is quick."""
    results = conversation.results()
    if len(results) != len(conversation.steps):
        raise BenchmarkError(f"{name} returned {len(results)} results for {len(conversation.steps)} tool calls")
    for step, result in zip(conversation.steps, results, strict=True):
        if step.proof not in result:
            raise BenchmarkError(f"{name} failed {step.tool} {step.arguments}:\n{result}")
