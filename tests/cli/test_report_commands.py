import json

import pytest
from typer.testing import CliRunner

from mezzotint import MezzotintError
from mezzotint.cli.main import app


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def test_a_generated_picture_reaches_the_page_through_its_report(sd2, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(f"generate -m {sd2.folder} --steps 1 --report run.json --trace trace.json")
    run("report run.json -o run.html")
    (picture,) = json.loads((tmp_path / "run.json").read_text())["pictures"]
    assert f'src="{picture}"' in (tmp_path / "run.html").read_text()
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {"text", "unet", "vae"} <= {event["name"] for event in events}


@pytest.mark.parametrize(
    "line",
    [
        "report in.txt -o in.txt",
        "estimate -m sd-turbo --device in.txt --trace in.txt",
        "explore -m sd-turbo --device in.txt --vary lanes=1 -o in.txt",
        "explore -m sd-turbo --device imax3-asic --vary lanes=1 -o a --save-best a",
    ],
)
def test_no_output_replaces_an_input_or_another_output(line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.txt").write_text('extends = "imax3-asic"')
    with pytest.raises(MezzotintError, match="also an input or another output"):
        run(line)
