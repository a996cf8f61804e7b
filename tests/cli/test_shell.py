"""Exit codes, pipes, colour and completion, as a shell meets them."""

import os
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import privlabel
from tests.helpers import COMMAND, cli, make_images, simulated_tables, tables

pytestmark = pytest.mark.slow


def shell(line, **env):
    script = f'set -o pipefail; privlabel() {{ {shlex.join(COMMAND)} "$@"; }}; {line}'
    return subprocess.run(["bash", "-c", script], capture_output=True, text=True, env=os.environ | env)


def test_a_closed_pipe_ends_it_quietly(study):
    privlabel.import_votes(simulated_tables(1000)[2], study=study)
    for line in ("privlabel export votes | head -1", "privlabel status | true"):
        result = shell(line, PRIVLABEL_STUDY=str(study))
        assert (result.returncode, result.stderr) == (141, "")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="Only Linux has a device that is always full.")
def test_output_that_cannot_be_written_is_a_failure(voted_study):
    for command in ("export votes", "status"):
        result = shell(f"privlabel {command} > /dev/full", PRIVLABEL_STUDY=str(voted_study))
        assert (result.returncode, result.stderr.count("\n"), "Free some space" in result.stderr) == (1, 1, True)


def test_tables_come_in_through_pipes(voted_study, tmp_path):
    line = 'privlabel export labels --study "$A" | privlabel import labels - --study "$B"'
    line += ' && privlabel import votes <(privlabel export votes --study "$A") --study "$B"'
    assert shell(line, A=str(voted_study), B=str(tmp_path / "copy")).returncode == 0
    assert tables(tmp_path / "copy", "labels", "votes") == tables(voted_study, "labels", "votes")


def test_exit_codes(tmp_path, study):
    assert [cli(*words).returncode for words in (["--version"], ["audit"], ["audti"], [])] == [0, 2, 2, 2]
    photos = make_images(tmp_path / "photos", "a.png")
    (photos / "b.png").write_bytes((photos / "a.png").read_bytes())
    (photos / "labels.csv").write_text("image,a4_gender,split\na,1,train\nb,1,test\n")
    privlabel.import_images(photos, study=study)
    assert cli("splits", "check", "--study", study).returncode == 0
    privlabel.import_labels(photos / "labels.csv", study=study)
    assert cli("splits", "check", "--study", study).returncode == 1


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_gives_its_usual_code(tmp_path, study, stop):
    os.mkfifo(pipe := tmp_path / "labels")
    with (
        subprocess.Popen(
            [*COMMAND, "import", "labels", pipe, "--study", study],
            stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process,
        pipe.open("w"),  # This waits until the command is reading.
    ):
        process.send_signal(stop)
        assert process.communicate()[1].startswith(b"Stopped.")
    assert process.returncode == 128 + stop


def test_colour_is_for_terminals_without_no_color(voted_study):
    def on_a_terminal(**env):
        ours, theirs = os.openpty()
        plain = {name: value for name, value in os.environ.items() if "COLOR" not in name}
        subprocess.run([*COMMAND, *arguments], stdout=theirs, stderr=theirs, env=plain | {"TERM": "xterm"} | env)
        os.close(theirs)
        shown = b""
        with suppress(OSError), os.fdopen(ours, "rb", 0) as screen:
            while block := screen.read(4096):
                shown += block
        return shown.decode()

    arguments = ["export", "reviews", "--study", voted_study]
    assert "\x1b[33mWarning" in on_a_terminal()
    for text in (on_a_terminal(NO_COLOR="1"), cli(*arguments).stderr):
        assert ("Warning" in text, "\x1b" in text) == (True, False)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("rel", "release"), ("review pu", "pull push"),
     ("audit x --pan", "--panel"), ("audit x --panel ", "quick small paper"),
     ("export sus", "suspects")],
)  # fmt: skip
def test_completion_in_bash(typed, offered):
    line = f"""
        eval "$(_PRIVLABEL_COMPLETE=source_bash privlabel)"
        COMP_WORDS=(privlabel {typed}{"''" if typed.endswith(" ") else ""}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _privlabel_completion privlabel; echo "${{COMPREPLY[@]}}"
    """
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    assert shell(line, PATH=path).stdout.split() == offered.split()
