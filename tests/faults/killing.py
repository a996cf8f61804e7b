"""SIGKILL at seeded random moments, then the same command again."""

import os
import random
import shutil
import signal

from tests.faults.processes import leftovers, run, succeed

KILLS = int(os.environ.get("PRIVLABEL_TEST_KILLS", "4"))


def check_survives_kills(start, arguments, observe, whole=lambda folder: True):
    """Each trial runs in a copy of `start`. `observe` reads the result, and `whole` checks what a kill left."""
    unbroken = shutil.copytree(start, start.with_name("unbroken"))
    reference = succeed(unbroken, *arguments)
    expected = observe(unbroken)
    chance = random.Random(0)
    # The clock can strike in the middle of a write, and a step falls in the gaps between two.
    moments = [
        {"kill_at_step": step} for step in chance.sample(range(1, reference.steps + 1), min(KILLS, reference.steps))
    ]
    moments += [{"kill_after": chance.uniform(0.1, 0.9) * reference.seconds} for _ in range(KILLS // 2)]
    for number, moment in enumerate(moments):
        folder = shutil.copytree(start, start.with_name(f"{start.name}-killed-{number}"))
        code = run(folder, *arguments, **moment).code
        assert code == -signal.SIGKILL or (code == 0 and "kill_after" in moment), moment
        assert whole(folder), moment
        succeed(folder, *arguments)
        assert observe(folder) == expected, moment
        assert leftovers(folder) == [], moment
