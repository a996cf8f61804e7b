"""SIGKILL at seeded random moments, then the same command again."""

import copy
import os
import random
import shutil
import signal

from tests.faults.processes import Command, leftovers, refusal, run, succeed

KILLS = int(os.environ.get("PRIVLABEL_TEST_KILLS", "2"))


def check_survives_kills(folder, arguments, observe, whole=lambda folder: True, hub=None):
    """`observe` reads the result, and `whole` checks what a kill left. The folder ends as the command leaves it.

    Each trial starts from the same files at the same place, as a copy elsewhere would count as a moved study.
    """
    start = shutil.copytree(folder, folder.with_name(f"{folder.name}-at-the-start"), symlinks=True)
    repos, earlier = (copy.deepcopy(hub.repos), len(hub.requests)) if hub else (None, 0)
    reference = succeed(folder, *arguments)
    expected = observe(folder)
    for moment in _moments(arguments, reference, len(hub.requests) - earlier if hub else 0):
        shutil.rmtree(folder)
        shutil.copytree(start, folder, symlinks=True)
        if hub:
            hub.repos = copy.deepcopy(repos)
        code = _killed(folder, arguments, hub, **moment).code
        assert code == -signal.SIGKILL or (code == 0 and "kill_after" in moment), moment
        assert whole(folder), moment
        # A command such as `runs drop` refuses to do its work twice, and the killed one may have finished it.
        if (repeated := run(folder, *arguments)).code:
            refusal(repeated)
        assert observe(folder) == expected, (moment, repeated.said)
        assert leftovers(folder) == [], moment
    shutil.rmtree(start)


def check_is_all_or_nothing(folder, arguments, observe):
    """As above, and what a kill leaves is either the state before the command or the one after it."""
    states = [observe(folder)]

    def noting(folder):
        states.append(observe(folder))
        return states[-1]

    check_survives_kills(folder, arguments, noting, lambda folder: observe(folder) in states[:2])
    assert states[0] != states[1]


def _moments(arguments, reference, requests):
    """A step falls in the gap between two writes, and the clock can strike in the middle of one."""
    chance = random.Random(arguments[0])
    moments = [{"kill_at_step": step + 1} for step in range(reference.steps)]
    moments += [{"at_request": request + 1} for request in range(requests)]
    timed = [{"kill_after": chance.uniform(0.1, 0.9) * reference.seconds} for _ in range(min(KILLS // 3, 5))]
    return chance.sample(moments, min(KILLS, len(moments))) + timed


def _killed(folder, arguments, hub, at_request=None, **moment):
    if not at_request:
        return run(folder, *arguments, **moment)
    last = len(hub.requests) + at_request
    hub.before = lambda _: len(hub.requests) == last and os.kill(command.pid, signal.SIGKILL)
    command = Command(folder, *arguments)
    outcome = command.wait()
    with hub.answering:  # The request that it was killed at still has its effect.
        hub.before = lambda _: None
    return outcome
