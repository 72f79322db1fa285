"""`lsm run` as a user calls it, on a toy notebook. Each run starts a kernel, so there are few."""

import json
import os
import re
import shutil
import signal
import sys
from base64 import b64decode
from io import BytesIO

import nbformat
import pytest
from notebook_support import (
    code,
    files_in,
    has_ended,
    lsm,
    prose,
    start_lsm,
    wait_until,
    write_notebook,
)
from PIL import Image

POSIX_ONLY = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals and limits")
SPECIAL_TEXT = "<script>alert('a=b')</script> $5 and $6 {x} \"é\""
FAILURES = """
import os, pathlib, time
if failure:
    from lsmtools.compendium import Chapter
    Chapter().file("metrics.csv").write_text("half")
if failure == "bug":
    mean = sum([]) / len([])
if failure == "input":
    from lsmtools.errors import InputError
    raise InputError("dem.tif has no CRS. Add `crs:`.")
if failure == "full":
    import resource, numpy
    from odc.geo.geobox import GeoBox
    from lsmtools.sites.grid import as_layer
    grid = GeoBox.from_bbox((0, 0, 7000, 7000), 32633, resolution=10)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))  # writes past this fail
    Chapter().map("noise", as_layer(numpy.random.default_rng(0).random(grid.shape), grid))
if failure == "crash":
    os._exit(1)
if failure == "slow":
    pathlib.Path("kernel.new").write_text(str(os.getpid()))
    os.rename("kernel.new", "kernel.pid")
    time.sleep(600)
"""
RESULTS = """
import pandas as pd
from lsmtools.compendium import Chapter
page = Chapter()
page.say("Site {site}, seed {seed}.", site=site, seed=seed + 1)
page.table("names", pd.DataFrame({"name": ["=1+1", site]}), "Names.")
key = dict(model="toy", trained_on="a", tested_on="b", split="random", metric="auroc")
page.score(pd.DataFrame([key | {"value": 0.75}]))
"""


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    write_notebook(
        directory / "toy.ipynb",
        prose("# Toy study\nIt has $x^2$, as in {cite:t}`jones2023`."),
        code('site = "here"\nseed = 0\nfailure = ""', "parameters"),
        prose("## Fitting"),
        code(FAILURES),
        code(RESULTS),
        prose("Never shown", "remove-cell"),
        prose("In short", "summary"),
    )
    arguments = ["run", "toy.ipynb", "--site", SPECIAL_TEXT, "-p", "seed", "41", "--out", "out"]
    status, output = lsm(*arguments, cwd=directory)
    assert status == 0, output
    return directory


@pytest.fixture
def directory(first_run, tmp_path):
    return shutil.copytree(first_run, tmp_path / "copy")


def build_arguments(failure):
    return ["run", "toy.ipynb", "-p", "failure", failure, "--out", "out"]


def test_run_writes_result_directory(first_run):
    files = files_in(first_run / "out")
    record = json.loads(files.pop("provenance.json"))
    assert set(files) == {"toy.ipynb", "report.html", "metrics.csv", "tables/names.csv"}
    assert set(record["outputs"]) == set(files)
    assert record["parameters"] == {"site": SPECIAL_TEXT, "seed": 41, "failure": ""}
    assert {"python", "lsmtools", "papermill"} <= set(record["versions"])
    assert files["metrics.csv"].decode().splitlines() == [
        "model,trained_on,tested_on,split,metric,value,sd,ci_low,ci_high",
        "toy,a,b,random,auroc,0.75,,,",
    ]
    assert not any(str(first_run).encode() in content for content in files.values())


def test_report_orders_cells_and_escapes_text(first_run):
    report = (first_run / "out/report.html").read_text(encoding="utf-8")
    assert report.index("In short") < report.index("It has") < report.index("seed 42.")
    assert "Never shown" not in report and "Jones and others (2023)" in report
    assert 'class="math' in report and "renderMathInElement" in report
    assert not re.search(r'<(script|link|img)[^>]*(src|href)="(https?:)?//', report)
    assert "<script>alert" not in report and "&lt;script&gt;alert" in report
    assert "'=1+1" in (first_run / "out/tables/names.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("failure", "status", "messages"),
    [
        ("bug", 1, ['under "Fitting"', "mean = sum([]) / len([])", "ZeroDivisionError"]),
        ("input", 2, ["dem.tif has no CRS. Add `crs:`."]),
        pytest.param("crash", 1, ["The kernel died"], marks=pytest.mark.slow),
        pytest.param("full", 1, ["Write failed"], marks=[POSIX_ONLY, pytest.mark.slow]),
    ],
)
def test_failed_run_reports_cause_and_keeps_results(directory, failure, status, messages):
    before = files_in(directory / "out")
    actual_status, output = lsm(*build_arguments(failure), cwd=directory)
    assert actual_status == status
    assert all(message in output for message in messages), output
    assert "Traceback" not in output and len(output.splitlines()) < 10
    assert files_in(directory / "out") == before


@pytest.mark.slow
def test_run_connects_to_scheduler_before_first_cell(directory):
    status, output = lsm(*build_arguments(""), "--scheduler", "nonsense://", cwd=directory)
    assert status == 2 and "No dask scheduler with a worker answers at nonsense://" in output


@POSIX_ONLY
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
@pytest.mark.slow
def test_stopped_run_keeps_results_and_kills_kernel(directory, name):
    before = files_in(directory / "out")
    process = start_lsm(*build_arguments("slow"), cwd=directory)
    try:
        wait_until((directory / "kernel.pid").exists)
        if name == "SIGINT":
            status, output = lsm(*build_arguments(""), cwd=directory)
            assert status == 2 and "Another run is writing to out" in output
        process.send_signal(getattr(signal, name))
        output = process.communicate(timeout=120)[0]
    finally:
        process.kill()
    wait_until(lambda: has_ended(int((directory / "kernel.pid").read_text())))
    assert process.returncode != 0 and "Traceback" not in output, output
    if name == "SIGKILL":  # it can't tidy up, so the next run does
        assert before.items() <= files_in(directory / "out").items()
        assert lsm(*build_arguments("input"), cwd=directory)[0] == 2
    else:
        assert "Stopped" in output, output
    assert files_in(directory / "out") == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-p", "sead", "1", "--out", "new"], "Did you mean 'seed'?"),
        (["-p", "seed=1", "--out", "new"], "-p takes a name and then a value"),
        (["--site", "a", "-p", "site", "b", "--out", "new"], "site is given twice"),
        (["--out", "."], "would replace toy.ipynb"),
    ],
)
def test_invalid_command_changes_nothing(directory, arguments, message):
    before = files_in(directory)
    status, output = lsm("run", "toy.ipynb", *arguments, cwd=directory)
    assert status == 2 and message in output, output
    assert files_in(directory) == before


@pytest.fixture(scope="module")
def plain_run(tmp_path_factory):
    """A notebook with plain outputs, which is not in the working directory."""
    directory = tmp_path_factory.mktemp("plain")
    write_notebook(
        directory / "study/plain.ipynb",
        code("""
            import pandas as pd, matplotlib.pyplot as plt, seaborn as sns
            from lsmtools.compendium import Chapter
            from lsmtools.simulate import small_site
            site = small_site("sim-inje", "sites")
            pd.Series({2012: 0.12345, 2019: 0.5})
        """),
        code("page = Chapter(site)\npage.labels['gwr'] = 'Local model'\nChapter();"),
        code("pd.DataFrame({'gwr': [2 / 3]})"),
        code("sns.lineplot(x=[0, 1], y=[0, 1]).set(title='Line')"),
        code("figure, ax = plt.subplots(figsize=(1, 1))\nfigure"),
        code("page.summarise('plain_summary.md', {'count': 3})"),
        code("Chapter(out='elsewhere').table('explicit', pd.Series([1]))"),
    )
    (directory / "study/plain_summary.md").write_text("There are {{ count }} folds.")
    status, output = lsm("run", "study/plain.ipynb", "--out", "out", "-p", "dpi", 72, cwd=directory)
    assert status == 0, output
    return directory


def read_output_texts(path):
    outputs = [o for cell in nbformat.read(path, 4).cells for o in cell.outputs]
    return [" ".join(output.data["text/plain"].split()) for output in outputs]


@pytest.mark.slow
def test_plain_tables_are_rounded_and_labelled(plain_run):
    assert read_output_texts(plain_run / "out/plain.ipynb")[:2] == [
        "Simulated data. 2012 0.123 2019 0.500",
        "Simulated data. Local model 0.667",
    ]


@pytest.mark.slow
def test_undeclared_dpi_saves_pdfs_and_is_recorded(plain_run):
    assert len(list(plain_run.glob("out/figures/*.pdf"))) == 2
    assert "-p dpi 72" in json.loads((plain_run / "out/provenance.json").read_bytes())["command"]


@pytest.mark.slow
def test_plain_figures_are_labelled_saved_and_shown_once(plain_run):
    paths = sorted(plain_run.glob("out/figures/*.png"))
    assert [path.name for path in paths] == ["figure-1.png", "figure-2.png"]
    assert all(Image.open(path).info["Title"].startswith("Simulated data") for path in paths)
    assert (plain_run / "out/report.html").read_text("utf-8").count("<img") == 2
    texts = read_output_texts(plain_run / "out/plain.ipynb")
    assert texts[2:4] == ["Line", "An untitled figure"]


@pytest.mark.slow
def test_summary_is_found_beside_notebook(plain_run):
    assert "There are 3 folds." in (plain_run / "out/report.html").read_text("utf-8")


@pytest.mark.slow
def test_chapter_obeys_explicit_out(plain_run):
    assert (plain_run / "elsewhere/tables/explicit.csv").exists()
    assert not (plain_run / "out/tables/explicit.csv").exists()
    provenance = json.loads((plain_run / "out/provenance.json").read_bytes())
    assert not provenance["shown_tables"] and provenance["sites"]["sim-inje"]["inputs"]


FIGURES = """
    import time
    import pandas as pd
    from matplotlib.figure import Figure
    from matplotlib.artist import Artist
    from lsmtools.compendium import Chapter

    class Slow(Artist):
        def draw(self, renderer):
            time.sleep(0.5)

    def make_figure(colour, *artists):
        figure = Figure((1, 1))
        figure.add_axes((0, 0, 1, 1), facecolor=colour, xticks=[], yticks=[])
        for artist in artists:
            figure.add_artist(artist)
        return figure

    page = Chapter()
"""


def read_centre_pixel(file):
    with Image.open(file) as image:
        return image.convert("RGB").getpixel((image.width // 2, image.height // 2))


@pytest.mark.parametrize("core_count", [1, 2])
@pytest.mark.slow
def test_outputs_are_saved_as_they_were_when_shown(tmp_path, monkeypatch, core_count):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", str(core_count))
    write_notebook(
        tmp_path / "toy.ipynb",
        code(FIGURES),
        code("""
            figure = make_figure("red", Slow())
            page.figure("changed", figure, "Red.")
            figure.axes[0].set_facecolor("black")
        """),
        code("""
            page.figure("replaced", make_figure("black", Slow()), "First.")
            page.figure("replaced", make_figure("blue"), "Second.")
        """),
        code("""
            figure = make_figure("lime", Slow())
            figure.text(0, 0, "\\U00013000")
            page.figure("glyph", figure, "No font has this glyph.")
        """),
        code("assert len(list(page.out.glob('figures/*'))) == 3"),
        code("""
            for name, count in [("long", 60_000), ("replaced", 500_000), ("replaced", 1)]:
                page.table(name, pd.DataFrame({"row": range(count)}), show=False)
        """),
    )
    status, output = lsm("run", "toy.ipynb", "--out", "out", cwd=tmp_path)
    assert status == 0 and "missing from font" in output, output
    red, lime, blue, black = (255, 0, 0), (0, 255, 0), (0, 0, 255), (0, 0, 0)
    saved = {path.stem: read_centre_pixel(path) for path in tmp_path.glob("out/figures/*")}
    assert saved == {"changed": red, "replaced": blue, "glyph": lime}
    cells = nbformat.read(tmp_path / "out/toy.ipynb", 4).cells
    images = [o.get("data", {}).get("image/png") for cell in cells for o in cell.outputs]
    shown = [read_centre_pixel(BytesIO(b64decode(image))) for image in images if image]
    assert shown == [red, black, blue, lime]
    assert "missing from font" in cells[-3].outputs[0].text
    line_counts = {p.stem: p.read_bytes().count(b"\n") for p in tmp_path.glob("out/tables/*")}
    assert line_counts == {"long": 60_001, "replaced": 2}


@pytest.mark.skipif(sys.platform != "linux", reason="figures are saved in forks only on Linux")
@pytest.mark.parametrize(
    ("failure", "change", "message"),
    [
        ("1 / 0", "figure.clear()", "figures/toy.png could not be saved: ZeroDivisionError"),
        ("os._exit(1)", "figure.clear()", "the figure has changed since"),
        ("os._exit(1)", "", "Done"),
    ],
)
@pytest.mark.slow
def test_failed_worker_never_saves_changed_figure(tmp_path, failure, change, message):
    write_notebook(
        tmp_path / "toy.ipynb",
        code(FIGURES),
        code(f"""
            import joblib, os
            kernel_id, joblib.cpu_count = os.getpid(), lambda: 2
            Slow.draw = lambda *_: os.getpid() != kernel_id and {failure}
            page.figure("toy", figure := make_figure("red", Slow()), "Red.")
            {change}
        """),
    )
    status, output = lsm("run", "toy.ipynb", "--out", "out", cwd=tmp_path)
    assert status == bool(change) and message in output, output
    saved = [read_centre_pixel(path) for path in tmp_path.glob("out/figures/*")]
    assert saved == ([] if change else [(255, 0, 0)])
