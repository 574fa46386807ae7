"""report.html, in headless Chromium."""

import json
import re
import shutil

import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

from datakiln.core.options import Folders
from datakiln.pipeline.job import Job
from datakiln.reports.html.sections import Limits
from datakiln.reports.html.write import write_report
from tests.reports.test_tfds_catalog import s3  # noqa: F401
from tests.tools.browser import ABSENT, chromium, installed
from tests.tools.planted import altered, encoded, photo_crops, write
from tests.tools.project import Project, need

pytestmark = pytest.mark.slow

LEAKY = {"test": 0.2, "copies": "apart", "seed": 0}
"""Iris has one flower twice, and this deals it to both sides."""
CLASS = "<img src=x onerror=document.title=1>"
FILE = "\"><b class='x'>{{ 7*7 }}&amp;"
TEXT = "</p></details><script>document.title=1</script><!--"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    need(installed(), ABSENT)
    with chromium(tmp_path_factory.mktemp("profile")) as running:
        yield running


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("report"))
    photos = list(photo_crops(6))
    for number, photo in enumerate(photos):
        label = CLASS if number < 4 else "plain"
        write(project.root / f"in/{label}/{number}.jpg", encoded(photo, "JPEG", quality=95))
    write(project.root / f"in/{CLASS}/{FILE}.jpg", altered(photos[0], 0)[0])
    write(project.root / f"in/plain/{FILE} broken.jpg", b"no image")
    (project.root / "a.csv").write_text(f"text,label\n{TEXT},a\n{TEXT.upper()},a\nother,b\n")
    reviews = {"source": "text", "path": "a.csv", "text": "text", "label": "label"}
    project.configure(
        datasets={
            "photos": {"source": "images", "path": "in", "on_error": "skip"},
            "reviews": reviews | {"description": TEXT, "license": CLASS},
            "iris": {"source": "sklearn", "name": "iris", "holdout": LEAKY},
        }
    )
    outcome = project.snakemake("report")
    assert outcome.ok, outcome.output
    return project


@pytest.fixture
def page(browser, built, tmp_path):
    """The report, away from everything that was written beside it."""
    browser.get(shutil.copyfile(built.results / "report.html", tmp_path / "alone.html").as_uri())
    yield browser
    assert browser.get_log("browser") == []


def shown(page, selector):
    script = """return [...document.querySelectorAll(arguments[0])]
        .filter((e) => e.checkVisibility()).map((e) => e.textContent.trim())"""
    return [" ".join(text.split()) for text in page.execute_script(script, selector)]


def until(page, condition):
    return WebDriverWait(page, 20, 0.02).until(lambda _: condition())


def in_window(page, selector):
    script = """const top = document.querySelector(arguments[0]).getBoundingClientRect().top;
        return top >= 0 && top < innerHeight"""
    return page.execute_script(script, selector)


def test_the_overview_counts_the_findings_and_has_the_worst_first(page):
    assert shown(page, "td:first-child a")[1:] == ["reviews", "photos"]
    assert shown(page, "tr[data-dataset=iris] .badge")[0].startswith("leakage: 1 (3.3%)")
    assert shown(page, "tr[data-dataset=reviews] .badge") == ["duplicates: 1 (33.3%)"]


@pytest.mark.parametrize(
    ("words", "count", "text"),
    [("near copy", 2, "has a near copy"), ("7*7 amp;.jpg", 1, FILE), ("broken.jpg", 1, "broken")],
)
def test_search_counts_findings_and_file_names_and_scrolls_to_them(page, words, count, text):
    page.find_element(By.ID, "search").send_keys(words)
    until(page, lambda: shown(page, "#matches") == [f"1 of {count}"])
    assert text in shown(page, ".match")[0] and in_window(page, ".match")


def test_a_link_leads_to_its_finding_and_back_returns(page):
    page.find_element(By.CSS_SELECTOR, "tr[data-dataset=photos] .badge").click()
    assert in_window(page, "#dataset-photos .finding") and not in_window(page, "#overview")
    page.back()
    until(page, lambda: in_window(page, "#overview"))


def test_a_phone_shows_the_findings(page):
    size = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    try:
        badges = [each.rect for each in page.find_elements(By.CSS_SELECTOR, ".overview .badge")]
        assert all(0 < each["width"] <= 360 - each["x"] for each in badges)
        assert page.execute_script("return document.documentElement.scrollWidth") <= 360
    finally:
        page.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_a_figure_opens_at_full_size_with_no_other_file(page):
    assert not page.find_elements(By.CSS_SELECTOR, "a:not([href^='#'], [href^=http])")
    page.find_element(By.CLASS_NAME, "full").click()
    image = page.find_element(By.CSS_SELECTOR, "dialog img")
    until(page, lambda: image.size["width"] == image.get_property("naturalWidth") > 500)


def test_the_keyboard_copies_the_snippet_and_shows_its_focus(page):
    button = page.find_element(By.CSS_SELECTOR, "#dataset-iris .copy")
    button.send_keys(Keys.ENTER)
    until(page, lambda: button.text == "Copied")
    assert button.value_of_css_property("outline-width") == "3px"
    search = page.find_element(By.ID, "search")
    search.send_keys(Keys.CONTROL, "v")
    assert search.get_property("value").startswith("import datakiln")


def test_a_leak_says_which_side_each_cure_removes(page):
    first, together, second = shown(page, "#dataset-iris .sides li")
    assert "removes nothing" in together
    assert "dedupe removes the copies from train" in first
    assert "removes the sample in test" in second


def test_overview_and_sections_give_the_facts(page):
    assert shown(page, "tr[data-dataset=iris] td")[2:7] == [
        "sklearn",
        "npz",
        "2",
        "150",
        "3",
    ]
    rows = shown(page, "#dataset-iris tr")
    assert {"setosa 40 10", "virginica 40 10"} <= set(rows)
    assert any(row.startswith("labellabelint64") for row in rows)
    page.find_element(By.CSS_SELECTOR, "#dataset-iris .columns + .minor summary").click()
    assert "holdout" in json.loads(shown(page, "#dataset-iris .columns + .minor pre")[0])


def test_every_image_is_in_the_page(page):
    sizes = page.execute_script(
        """return Promise.all([...document.images].map(async (image) => {
            image.loading = "eager";
            await image.decode();
            return image.naturalWidth;
        }))"""
    )
    assert len(sizes) == 3 + 2 and min(sizes) > 50
    assert page.execute_script("return performance.getEntriesByType('resource').length") == 0


def test_offending_pairs_stand_side_by_side(page):
    left, right = (e.rect for e in page.find_elements(By.CSS_SELECTOR, "#dataset-photos .pair img"))
    assert left["width"] > 250
    assert left["y"] == right["y"] and left["x"] + left["width"] <= right["x"]


def test_markup_shows_as_text(page):
    assert page.title == "datakiln report"
    assert CLASS in shown(page, "#dataset-photos td")
    assert f"{CLASS}/{FILE}.jpg" in shown(page, "#dataset-photos .pair p")
    assert "no image: the file has only 8 bytes" in shown(page, "#dataset-photos td")
    assert any(cell.endswith(f"{FILE} broken.jpg") for cell in shown(page, "#dataset-photos td"))
    assert shown(page, "#dataset-reviews .value") == [TEXT, TEXT.upper()]
    assert shown(page, "#dataset-reviews .prose")[:2] == [TEXT, f"Licence: {CLASS}"]
    assert len(page.find_elements(By.CSS_SELECTOR, "script, img[src=x], b.x")) == 1


def test_search_filters_the_gallery_the_overview_and_the_sections(page):
    search = page.find_element(By.ID, "search")
    search.send_keys("SKL")
    until(page, lambda: shown(page, ".dataset > summary b") == ["iris"])
    for selector in ("figcaption > :first-child", "td:first-child a", ".dataset > summary b"):
        assert shown(page, selector) == ["iris"]
    search.send_keys(" <(")
    until(page, lambda: shown(page, "figure, #nothing") == ["Nothing matches the search."])


def test_a_figure_enlarges(page):
    page.find_element(By.CSS_SELECTOR, "figure button").click()
    assert page.find_element(By.CSS_SELECTOR, "dialog img").size["width"] > 500
    page.find_element(By.CSS_SELECTOR, "dialog img").click()
    assert shown(page, "dialog") == []


def test_the_snippet_loads_the_dataset(page, built, monkeypatch):
    monkeypatch.chdir(built.root)
    names = {}
    exec(page.find_element(By.CSS_SELECTOR, "#dataset-iris .snippet").text, names)
    assert len(names["ds"]) == 120


def test_a_hundred_datasets_start_closed_and_open_from_the_overview(browser, built, tmp_path):
    folder = built.results / "reviews"
    entry = {"source": "text", "folder": str(folder), "credits": {}, "fail_on": []}
    entry |= {"splits": [str(folder / "npz/train")], "audit": str(folder / "audit.json")}
    datasets = [entry | {"name": f"set{number}"} for number in range(900, 1000)]
    job, path = Job(Folders(tmp_path, tmp_path, ""), state=tmp_path), tmp_path / "report.html"
    write_report(job, str(path), datasets, [{"scope": "", "path": str(tmp_path / "absent.png")}])
    assert path.stat().st_size < 1e6
    browser.get(path.as_uri())
    assert shown(browser, ".snippet") == []
    browser.find_element(By.ID, "search").send_keys("set987")
    until(browser, lambda: shown(browser, "td:first-child a") == ["set987"])
    browser.find_element(By.CSS_SELECTOR, "tr[data-dataset=set987] a").send_keys(Keys.ENTER)
    assert shown(browser, "details[open] > summary b") == ["set987"]


def test_the_report_is_rewritten_only_when_what_it_shows_changes(project):
    iris = {"source": "sklearn", "name": "iris"}
    project.configure(datasets={"iris": iris}).build("report")
    report = project.results / "report.html"
    before = report.read_bytes()
    assert project.build("report").jobs == []
    report.write_bytes(before[:-200])
    assert project.build("report").jobs == ["write_report: report"]
    assert report.read_bytes() == before
    project.configure(datasets={"iris": iris | {"description": "Three irises."}}).build("report")
    assert "Three irises." in report.read_text()
    project.configure(datasets={}).build("report")
    assert "nothing to show" in report.read_text()


def test_figures_are_embedded_from_a_bucket(project):
    iris = {"source": "sklearn", "name": "iris", "audit": False}
    project.configure(datasets={"iris": iris}, figures_dir="memory://report-figures").build(
        "report"
    )
    page = (project.results / "report.html").read_text()
    assert 'alt="iris" src="data:image/webp' in page
    assert "not audited" in page and "memory://" not in page
    assert project.build("report").jobs == []


def test_a_browser_is_told_that_a_figure_in_a_bucket_is_an_image(project, s3):  # noqa: F811
    iris = {"source": "sklearn", "name": "iris", "audit": False}
    project.configure(datasets={"iris": iris}, figures_dir="s3://art").build("all_figures")
    assert s3.head_object(Bucket="art", Key="iris.png")["ContentType"] == "image/png"


def test_the_audit_and_the_report_stay_small_with_many_classes(project):
    (project.root / "a.csv").write_text("text,label\none,c0\ntwo,c1\n")
    rows = [f"note {k},c{k}" for k in range(30_000)]
    (project.root / "b.csv").write_text("\n".join(["text,label", *rows]))
    paths = {"train": "b.csv", "test": "a.csv"}
    dataset = {"source": "text", "path": paths, "text": "text", "label": "label"}
    names = [f"c{k}" for k in range(30_000)]
    project.configure(datasets={"d": dataset | {"class_names": names}}).build("report")
    assert (project.results / "d/audit.json").stat().st_size < 30_000
    page = (project.results / "report.html").read_text()
    assert "and 29,993 more" in page and len(page) < 400_000


def test_every_pair_can_be_paged_to_and_has_its_line_for_exclude(browser, project, monkeypatch):
    monkeypatch.setattr("datakiln.reports.html.write._SHOWN_PAIRS", 4)
    monkeypatch.setattr("datakiln.reports.audit.run._MOST_LISTED", 30)
    lines = [f"{TEXT} x{k} y{k} z{k}" for k in range(150)]
    (project.root / "a.csv").write_text("\n".join(["text", *lines, *lines]))
    dataset = {"source": "text", "path": "a.csv", "label": "none", "shuffle": False}
    project.configure(datasets={"d": dataset}).build("report")
    browser.get((project.results / "report.html").as_uri())
    finding = browser.find_element(By.CSS_SELECTOR, ".finding")
    back, forward = finding.find_elements(By.CSS_SELECTOR, ".page + .pager button")
    cells, pages = "h3 + .finding .page :is(p, td)", []

    def new_page(_):
        names = [text for text in shown(browser, cells) if text.startswith("a.csv")]
        return names not in pages and names

    for _ in range(4):
        pages.append(WebDriverWait(browser, 10, 0.02).until(new_page))
        if forward.is_enabled():
            forward.send_keys(Keys.ENTER)
    names = [f"a.csv line {line}" for k in range(2, 152) for line in (k, k + 150)]
    assert pages == [names[:24], names[24:40], names[40:240], names[240:]]
    assert back.is_enabled() and not forward.is_enabled()
    finding.find_element(By.CSS_SELECTOR, ".pager input").send_keys(Keys.BACKSPACE, "1\n")
    until(browser, lambda: shown(browser, cells)[0] == lines[0] and not back.is_enabled())
    finding.find_element(By.CSS_SELECTOR, "summary").send_keys(Keys.ENTER)
    assert finding.find_element(By.CSS_SELECTOR, ".exclude").text.splitlines() == names[1::2]
    assert (
        len(json.loads((project.results / "d/audit.json").read_text())["findings"][0]["pairs"])
        == 30
    )
    assert browser.get_log("browser") == []


def test_more_pairs_than_the_audit_lists_take_little_room(browser, project, monkeypatch):
    monkeypatch.setattr("datakiln.reports.html.write.Limits", lambda _, rows: Limits(0, rows))
    table = f"{FILE} é.csv"
    (project.root / table).write_text("\n".join(["size", *["7"] * 12_002]))
    dataset = {"source": "table", "path": table, "shuffle": False}
    project.configure(datasets={"d": dataset}).build("report")
    report, saved = project.results / "report.html", project.root / "d-exclude.txt"
    packed = re.search('data-packed="(.*?)"', report.read_text())[1]
    assert len(packed) < 15 * 12_001
    browser.get(report.as_uri())
    wait, finding = WebDriverWait(browser, 10, 0.02), browser.find_element(By.CLASS_NAME, "finding")
    browser.execute_script("arguments[0].scrollIntoView()", finding)
    wait.until(lambda _: len(shown(browser, ".names tr")) == 100)
    finding.find_element(By.TAG_NAME, "input").send_keys("999\n")
    last = ["train[0]", f"{table} line 2", "train[12001]", f"{table} line 12003"]
    wait.until(lambda _: shown(browser, ".names td")[:4] == last)
    downloads = {"behavior": "allow", "downloadPath": str(project.root)}
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", downloads)
    finding.find_element(By.TAG_NAME, "summary").send_keys(Keys.ENTER)
    finding.find_element(By.CLASS_NAME, "save").send_keys(Keys.ENTER)
    wait.until(lambda _: saved.exists() and saved.stat().st_size)
    project.configure(datasets={"d": dataset | {"exclude": saved.name}}).build("d_train")
    assert len(project.open("d", "train")) == 1
    assert browser.get_log("browser") == []
