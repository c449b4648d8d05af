"""Results files, and the tables and chart made from them."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from bench import results, summary
from bench.cli import main


def cell(case, section="kernel", **contenders):
    found = {name: r if isinstance(r, dict) else {"us": r} for name, r in contenders.items()}
    return {"op": "store", "section": section, "group": "grid", "case": case, "results": found}


def write(path, *cells, gpu="H100", **environment):
    results.save({"environment": {"gpu": gpu, **environment}, "cells": list(cells)}, path)
    return str(path)


def test_repeats_give_their_median_and_hide_no_failure():
    times = [{"us": 9.0}, {"us": 1.0}, {"us": 2.0}]
    assert results.median(times) == {"us": 2.0}
    assert results.median([*times, {"error": "the process died"}]) == {"error": "the process died"}


def test_the_mean_is_geometric_and_the_worst_cell_is_named():
    cells = [cell("a", kjit=1, sglang=8), cell("b", kjit=4, sglang=2)]
    found = summary.compare(cells, "sglang")
    assert found.mean == pytest.approx(2)
    assert (found.worst, found.worst_case) == (0.5, "b")


def test_cells_that_one_side_did_not_run_stay_out_of_the_mean():
    cells = [
        cell("a", kjit=1, sglang=3),
        cell("b", kjit=1, sglang={"skipped": "refuses"}),
        cell("c", kjit={"error": "broke"}, sglang=1),
    ]
    found = summary.compare(cells, "sglang")
    assert (found.mean, found.cells) == (pytest.approx(3), 1)


def test_a_wrong_output_costs_kjit_its_ratio_but_a_peers_does_not():
    ours = cell("a", kjit={"us": 1, "wrong": 1}, sglang=3)
    theirs = cell("b", kjit=1, sglang={"us": 3, "wrong": 9})
    assert summary.ratio(ours, "sglang") is None
    assert summary.kjit_failed([ours])
    assert summary.ratio(theirs, "sglang") == 3
    assert not summary.kjit_failed([theirs])


def test_markdown_has_times_ratio_and_share_of_the_limit(tmp_path, capsys):
    path = write(tmp_path / "run.json", cell("a", kjit=2, sglang={"us": 3, "wrong": 9}, limit=1.9))
    assert main(["tables", path]) == 0
    printed = capsys.readouterr().out
    assert "| grid | a | 2.00 | 3.00! | 1.90 | 1.50x | 95% |" in printed
    assert "sglang gave a wrong output (!) [grid a, 9 wrong]" in printed


def test_merging_never_forms_a_ratio_across_runs(tmp_path, capsys):
    old = write(tmp_path / "old.json", cell("a", kjit=4, sglang=8), cell("b", kjit=1, sglang=3))
    new = write(tmp_path / "new.json", cell("a", kjit=2))
    assert main(["tables", old, new]) == 0
    printed = capsys.readouterr().out
    assert "| grid | a | 2.00 | - | - |" in printed
    assert "| grid | b | 1.00 | 3.00 | 3.00x |" in printed


def test_runs_on_different_cards_are_not_merged(tmp_path, capsys):
    paths = [write(tmp_path / f"{gpu}.json", cell("a", kjit=1), gpu=gpu) for gpu in ("A100", "H100")]
    assert main(["tables", *paths]) == 2
    assert "different cards: A100 and H100" in capsys.readouterr().err


@pytest.fixture
def two_releases(tmp_path):
    old = [cell("a", kjit=2, sglang={"us": 6, "wrong": 9}), cell("a", "host", kjit=4, sglang=14)]
    new = [cell("a", kjit=4, sglang=5), cell("a", "host", kjit=5, sglang=6)]
    new.append({**cell("b", kjit=1, sglang=2), "group": "wide"})
    return [write(tmp_path / "old.json", *old, SGLang="0.5"), write(tmp_path / "new.json", *new, SGLang="1.0")]


def test_two_versions_of_sglang_get_columns_of_their_own(two_releases, capsys):
    assert main(["tables", "--summary", *two_releases]) == 0
    printed = capsys.readouterr().out
    assert "| cells (0.5) | vs sglang (0.5) | worst (0.5) | cells (1.0) | vs sglang (1.0) | worst (1.0) |" in printed
    assert "| store | grid | 1 | 3.00x | 3.00x at a | 1 | 1.25x | 1.25x at a |" in printed
    assert "| store | wide | - | - | - | 1 | 2.00x | 2.00x at b |" in printed
    assert "| store | grid | 4.00 | 14.0 | 3.50x | 5.00 | 6.00 | 1.20x |" in printed
    assert "- SGLang 0.5, store: sglang gave a wrong output" in printed


def test_a_run_is_not_resumed_with_another_version_of_sglang(two_releases):
    with pytest.raises(ValueError, match=r"different versions of SGLang: 0\.5 and 1\.0"):
        results.merge([results.load(Path(path)) for path in two_releases])


def test_the_chart_has_a_bar_and_a_name_for_each_version_of_sglang(two_releases, tmp_path):
    pytest.importorskip("matplotlib")
    chart = tmp_path / "chart.svg"
    assert main(["chart", *two_releases, "-o", str(chart)]) == 0
    for text in ("<!-- SGLang 0.5 -->", "<!-- SGLang 1.0 -->", "3.00x", "1.58x"):
        assert text in chart.read_text()


@pytest.mark.parametrize("content", ["{", "[]", json.dumps({"cells": []})])
def test_a_foreign_file_is_refused_by_name(tmp_path, capsys, content):
    path = tmp_path / "other.json"
    path.write_text(content)
    assert main(["tables", str(path)]) == 2
    assert "other.json is not a results file" in capsys.readouterr().err


def test_the_chart_is_an_svg_that_shows_the_means(tmp_path):
    pytest.importorskip("matplotlib")
    cells = [cell("a", kjit=2, sglang=3), cell("a", section="cold", kjit=1e5, sglang=9e6)]
    chart = tmp_path / "chart.svg"
    assert main(["chart", write(tmp_path / "run.json", *cells), "-o", str(chart)]) == 0
    assert ElementTree.parse(chart).getroot().tag.endswith("svg")
    assert "1.50x" in chart.read_text()
    assert "90x" in chart.read_text()


def test_no_chart_is_written_without_the_peer(tmp_path, capsys):
    pytest.importorskip("matplotlib")
    chart = tmp_path / "chart.svg"
    assert main(["chart", write(tmp_path / "run.json", cell("a", kjit=2)), "-o", str(chart)]) == 2
    assert "nothing to draw" in capsys.readouterr().err
    assert not chart.exists()
