"""From the report to the fix: decide in Chromium, save the files, and build with them."""

import csv
import json

import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from datakiln.reports.html.sections import Limits
from tests.reports.test_html import browser, shown, until  # noqa: F401
from tests.tools.models import TEXTS
from tests.tools.pictures import picture, save

pytestmark = pytest.mark.slow

FORMULA = '=1+1,"é" <b>'


@pytest.fixture
def page(browser, project):  # noqa: F811
    downloads = {"behavior": "allow", "downloadPath": str(project.root)}
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", downloads)
    yield browser
    browser.execute_script("localStorage.clear()")
    assert browser.get_log("browser") == []


def build(page, project, dataset):
    """Opens the report, and gives the findings' counts."""
    project.configure(datasets={"d": dataset}).build("report")
    page.get("about:blank")
    page.get((project.results / "report.html").as_uri())
    findings = json.loads((project.results / "d/audit.json").read_text())["findings"]
    return {finding["check"]: finding["count"] for finding in findings if "of" in finding}


def cases(page, check):
    finding = page.find_element(By.CSS_SELECTOR, f"[data-check={check}]")
    page.execute_script("arguments[0].scrollIntoView()", finding)
    until(page, lambda: finding.find_elements(By.CSS_SELECTOR, ".choices button"))
    return finding.find_elements(By.CLASS_NAME, "case")


def press(page, key):
    before = page.switch_to.active_element
    before.send_keys(key)
    until(page, lambda: page.switch_to.active_element != before)


def download(page, project, button, name):
    (file := project.root / name).unlink(missing_ok=True)
    element = page.find_element(By.CLASS_NAME, button)
    until(page, element.is_enabled)
    element.click()
    until(page, lambda: file.exists() and file.stat().st_size)
    return name


@pytest.mark.parametrize("by_name", [False, True])
def test_two_rounds_of_decisions_leave_no_finding(page, project, monkeypatch, by_name):
    if by_name:
        monkeypatch.setattr("datakiln.reports.html.write.Limits", lambda _, rows: Limits(0, rows))
    for number in range(3):
        for name in (f"train/{FORMULA}/{number}", f"test/{FORMULA}/@{number}"):
            save(project.root / f"in/{name}.png", picture(number))
        save(project.root / f"in/train/-1/{number}.png", picture(10 + number))
    for number in range(2):
        save(project.root / f"in/test/{FORMULA}/odd {number}.png", picture(10 + number))
    dataset = {"source": "images", "path": {"train": "in/train", "test": "in/test"}}
    assert build(page, project, dataset) == {"leakage": 5, "label_conflicts": 2}

    leaks = cases(page, "leakage")
    page.execute_script("arguments[0].focus()", leaks[0])
    for key in ("a", "r", Keys.LEFT, "a", "r"):  # the second one is rejected, and then accepted
        press(page, key)
    cases(page, "label_conflicts")[0].find_element(By.CSS_SELECTOR, "[data-key=b]").click()
    tally = ["4 decided: 1 to relabel, 2 to remove."]
    until(page, lambda: shown(page, ".tally") == tally)
    page.refresh()
    until(page, lambda: shown(page, ".tally") == tally)
    dataset["exclude"] = download(page, project, "save-exclude", "d-exclude.txt")
    dataset["relabel"] = download(page, project, "save-relabel", "d-fixes.csv")
    assert build(page, project, dataset) == {"leakage": 3, "label_conflicts": 1}

    cases(page, "label_conflicts")[0].send_keys("a")
    cases(page, "leakage")
    page.find_element(By.CSS_SELECTOR, "[data-check=leakage] .accept-page").click()
    download(page, project, "save-exclude", "d-exclude.txt")
    download(page, project, "save-relabel", "d-fixes.csv")
    with (project.root / "d-fixes.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [label for _, label in csv.reader(file)] == ["label", f"'{FORMULA}", "'-1"]
    save(project.root / "in/test/-1/new.png", picture(99))
    assert build(page, project, dataset) == {}
    assert len(project.open("d", "train")) == 6


def test_suspects_are_relabelled_from_the_page(page, project):
    pytest.importorskip("faiss")
    things = {
        "food": "soup bread cheese apples rice noodles butter onions pizza salad beans cake",
        "sport": "tennis rugby golf hockey boxing cricket rowing skiing judo chess polo soccer",
    }
    rows = [
        (f"{thing} {when}", label)
        for label, names in things.items()
        for thing in names.split()
        for when in ("", "is what we all like best on a Sunday")
    ]
    lines = [f"{text},{label}" for text, label in rows] + ["basketball match,food"]
    (project.root / "a.csv").write_text("\n".join(["text,label", *lines]))
    dataset = {"source": "text", "path": "a.csv", "audit": {"model": TEXTS}}
    assert build(page, project, dataset)["suspect_labels"] == 1
    (case,) = cases(page, "suspect_labels")
    assert "basketball match" in case.text and "Relabel as sport" in case.text
    case.send_keys("a")
    dataset["relabel"] = download(page, project, "save-relabel", "d-fixes.csv")
    assert "suspect_labels" not in build(page, project, dataset)
