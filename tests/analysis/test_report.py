import base64
import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import unquote

import gymnasium
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure

from tests.analysis.sweeps import HOSTILE, write_learners, write_pbt, write_race, write_sweep
from tests.records.journals import Driver
from tests.sweep.small import Sign
from tests.trainers import UNFILTERED
from tune_rl import load_sweep, register_env
from tune_rl.analysis import plot_importance, write_report
from tune_rl.checkpoint.format import write_manifest
from tune_rl.cli import main

FORMAT_1 = Path(__file__).parent.parent / "sweep" / "format_1"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
# The page's policy would hide a request that escaping let through, and block this probe.
POLICY = re.compile(r'<meta http-equiv="Content-Security-Policy".*?>', re.DOTALL)
PROBE = """<script>addEventListener("load", () => document.documentElement.textContent =
    btoa(encodeURIComponent(JSON.stringify({
        title: document.title,
        text: document.body.innerText,
        widths: [...document.images].map(image => image.naturalWidth),
        rows: document.querySelectorAll("tbody tr").length,
        sideways: document.documentElement.scrollWidth > innerWidth,
    }))))</script>"""


def in_chromium(report, tmp_path):
    """What the page shows. Fails if loading it asks for anything but the page itself."""
    assert CHROMIUM, "This test needs Chromium on PATH."
    page, log = tmp_path / "probed.html", tmp_path / "net.json"
    page.write_text(POLICY.sub("", report.read_text()) + PROBE)
    flags = """--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom
        --disable-background-networking --disable-component-update --window-size=1300,900"""
    command = [CHROMIUM, *flags.split(), *["--no-sandbox"] * (os.geteuid() == 0)]
    command += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--log-net-log={log}"]
    command += [f"--user-data-dir={tmp_path / 'profile'}", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    # The browser's own requests have no initiator; those of a local page have "null".
    events = [event.get("params", {}) for event in json.loads(log.read_text())["events"]]
    asked = [each["url"] for each in events if each.get("initiator") == "null" and "url" in each]
    shown = json.loads(unquote(base64.b64decode(re.search(r">([\w+/=]{9,})<", dom)[1])))
    return shown | {"requests": asked}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "rows", "images", "words"),
    [
        ({"name": HOSTILE, "trials": 10}, 10, 8, HOSTILE),
        ({"trials": 1}, 1, 5, "t000 has score 30.0 over 1 run."),
        ({"failed": True}, 8, 0, "8 failed: ValueError: <b>broken</b>"),
        ({"trials": 500}, 510, 8, "The best lr, 0.01, is at the upper edge"),
    ],
)
def test_the_report_renders_with_no_request(tmp_path, settings, rows, images, words):
    report = write_report(load_sweep(write_sweep(tmp_path / "sweep", **settings)))
    shown = in_chromium(report, tmp_path)
    assert (shown["requests"], shown["sideways"]) == ([], False)
    assert (shown["title"], shown["rows"]) == (settings.get("name", "demo"), rows)
    assert [width > 0 for width in shown["widths"]] == [True] * images
    assert words in shown["text"]


@pytest.mark.slow
def test_the_browser_would_notice_a_request(tmp_path):
    (tmp_path / "page.html").write_text('<img src="http://127.0.0.1:8123/x">')
    assert in_chromium(tmp_path / "page.html", tmp_path)["requests"]


def test_the_command_writes_a_page_with_a_video_and_a_config_to_paste(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "sweep")
    result = CliRunner().invoke(main, ["report", str(folder), "--csv", str(tmp_path / "t.csv")])
    assert result.output.strip() == str(folder / "report.html")
    page, pasted = (folder / "report.html").read_text(), {}
    assert "data:image/gif;base64," in page
    exec(html.unescape(re.search("<pre>(.*?)</pre>", page, re.DOTALL)[1]), pasted)
    saved = json.loads((folder / "best_config.json").read_text())
    saved["model"]["fcnet_activation"] = "relu"
    former = UNFILTERED | {"adapt_env": False, "scored_wrappers": "all", "weight_averaging": 0}
    assert pasted["config"] == former | saved
    assert len((tmp_path / "t.csv").read_text().splitlines()) == 3


def test_a_confirmed_pbt_sweep_shows_its_verdict_and_its_tree(tmp_path):
    page = write_report(load_sweep(write_pbt(tmp_path))).read_text()
    assert "Use b, going by 3 seeds." in page
    assert 'alt="PBT family tree"' in page
    assert "There is no video of it" in page


def test_a_recommendation_opens_the_page(tmp_path):
    page = write_report(load_sweep(write_race(tmp_path))).read_text()
    opening = page[page.index("</h1>") : page.index("Leaderboard")]
    assert opening.startswith(f"</h1>\n<p>Use t007. {html.escape(HOSTILE)}</p>")
    assert re.findall("<td>(.*?)</td>", opening) == [
        "ppo",
        "better",
        "6.25",
        "5.5 to 7.5",
        "50%",
        "3.5",
    ]
    assert html.escape("config = {'lr': 0.0128}") in opening
    assert "99" not in opening
    assert "tune-rl confirm" not in page


def test_few_trials_give_no_importance_and_no_score_to_rely_on(tmp_path):
    sweep = load_sweep(write_sweep(tmp_path, trials=5))
    page = write_report(sweep).read_text()
    assert "is flattered" in page
    assert "Parameter importance" not in page
    assert "could be chance" in plot_importance(sweep, Figure().add_subplot()).get_title("left")


def test_the_page_has_the_diagnostics_and_the_success_rate_that_were_reported(tmp_path):
    page = write_report(load_sweep(write_learners(tmp_path))).read_text()
    titles = re.findall('alt="(.*?)"', page)
    assert titles == ["Learning curves", "Success rate", "Entropy", "Mean Q-value", "Gradient norm"]
    assert "<td>0.75</td>" in page


def test_confirm_is_advised_only_where_it_works(tmp_path):
    def advice(folder, **changes):
        if changes:
            saved = json.loads((FORMAT_1 / "sweep.json").read_text())
            saved["settings"] |= changes
            (folder / "sweep.json").write_text(json.dumps(saved))
        return load_sweep(folder).confirm_command

    driver = Driver(folder := tmp_path / "my sweep")
    driver.run("a", 1)
    driver.close()
    assert "tune-rl" not in write_report(load_sweep(folder)).read_text()  # that of a tune.run
    assert advice(folder, space={}) is None
    assert advice(folder, name="any") == f"tune-rl confirm '{folder}'"
    assert html.escape(advice(folder)) in write_report(load_sweep(folder)).read_text()


def no_render_mode(config):
    return gymnasium.make("CartPole-v1") if not config else {}["a private message"]


@pytest.mark.parametrize("creator", [Sign, no_render_mode, None])
def test_an_environment_that_cannot_render_gets_no_video_and_a_missing_one_gets_advice(
    tmp_path, creator
):
    name = f"Unseen{getattr(creator, '__name__', '')}"
    if creator:
        register_env(name, creator)
    folder = shutil.copytree(FORMAT_1, tmp_path / "sweep")
    for path in folder.rglob("manifest.json"):
        write_manifest(path.parent, json.loads(path.read_text().replace("CartPole-v1", name)))
    page = write_report(load_sweep(folder)).read_text()
    ending = page.partition("<h2>Best policy</h2>")[2]
    assert ending == "" if creator else name in ending
