import shutil

import pytest
from msgspec.structs import replace
from playwright.sync_api import sync_playwright
from support import Workspace, session_of

from everybuild import EverybuildError
from everybuild.engine.results import Progress, report_of
from everybuild.model import Location
from everybuild.report.page import regions, write_page

MARKUP = "</script><img src=x><!-- $data"
SOURCE = f"""
// {MARKUP}
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800 && defined(OLD)
int x = missing;
#endif
#if 0
int dead;
#endif
#ifdef TORCH
#include <torch/extension.h>
int bound;
#endif
"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert chromium, "these tests need Chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page()


@pytest.fixture
def visit(tab):
    """Whatever a test does, the page must fetch nothing and have no error, of its policy or of its script."""
    said = []
    listeners = {
        "console": lambda message: said.append(message.text),
        "pageerror": lambda error: said.append(str(error)),
        "request": lambda request: request.is_navigation_request() or said.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def opened(path):
        tab.goto(path.as_uri())
        return tab

    yield opened
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not said


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    project = Workspace(tmp_path_factory.mktemp("html") / "<i>project").write({"a.cu": SOURCE})
    project.settings(arch=["sm_75", "sm_80"], macros={name: [False, True] for name in ("OLD", "TORCH", "UNUSED")})
    project.page = project.root.parent / "report.html"
    project.report = project.check(html=project.page)
    return project


def states(page):
    return [cell.get_attribute("class").split()[1] for cell in page.locator("#grid button").all()]


def choose(page, **values):
    for name, label in values.items():
        page.select_option(f"select[name={name}]", label=label)


def test_the_filters_drive_the_grid(checked, visit):
    page = visit(checked.page)
    assert states(page) == ["built", "built"] and page.locator(".finding").count() == 1  # the default options
    choose(page, TORCH="any", OLD="any", UNUSED="any")
    assert states(page) == ["fails", "partly"]
    assert "torch/extension.h" in page.inner_text("#remarks")
    choose(page, TORCH="false")
    assert states(page) == ["fails", "built"] and page.inner_text("#grid small") == "~2/4"
    choose(page, OLD="false", UNUSED="true")
    assert states(page) == ["equal", "equal"] and page.locator(".finding").count() == 0
    choose(page, TORCH="true")
    assert states(page) == ["unchecked", "unchecked"]
    signs = page.locator("#legend .cell").all_inner_texts()
    assert len(set(signs)) == len(signs) == 6


def test_the_keyboard_leads_from_a_cell_to_its_source(checked, visit):
    page = visit(checked.page)
    choose(page, TORCH="any", OLD="any", UNUSED="any")
    page.locator("#filters select").last.focus()
    for key in ["Tab", "ArrowRight", "Enter"]:
        page.keyboard.press(key)
    assert " sm_80, 8 configurations" in page.inner_text("#selection") and page.locator(".finding").count() == 0
    for key in ("ArrowLeft", "Space"):
        page.keyboard.press(key)
    assert page.inner_text(".finding .command code") == checked.report.findings[0].reproduce
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert "int x = missing;" in page.inner_text("#listing tr:focus")


def test_the_source_shows_conditions_and_stays_text(checked, visit):
    page = visit(checked.page)
    rows = page.locator("#listing tr").all_inner_texts()
    assert MARKUP in rows[0] and page.inner_text("#project") == "<i>project" and page.locator("img, i").count() == 0
    assert "arch <= sm_75 and OLD, device code only ✓ seen by a compiler, for 2 of 4" in rows[1]
    assert "never compiled" in rows[4] and "TORCH ? seen by no compiler, in 8" in rows[7]
    assert "default-src 'none'" in checked.page.read_text() and "unsafe" not in checked.page.read_text()


def test_light_and_dark(checked, visit, tab):
    def background():
        return page.locator("body").evaluate("body => getComputedStyle(body).backgroundColor")

    tab.emulate_media(color_scheme="dark")
    page = visit(checked.page)
    dark = background()
    page.click("text=Light theme")
    assert background() != dark


def test_a_trillion_configurations_and_many_files_make_a_small_page(project, visit, tmp_path, monkeypatch):
    monkeypatch.setattr(regions, "_MOST_BYTES", 20_000)
    headers = {f"h{number}.cuh": "// filler\n" * 100 for number in range(100)}
    source = "".join(f'#include "{name}"\n' for name in headers) + '#include "z.cuh"\n'
    project.write(headers | {"a.cpp": source, "z.cuh": "#if defined(M3) && !defined(M39)\n#error no\n#endif\n"})
    project.settings(sources=["a.cpp"], macros={f"M{number}": [False, True] for number in range(40)})
    project.check("predict", html=tmp_path / "page.html")
    assert (tmp_path / "page.html").stat().st_size < 60_000
    page = visit(tmp_path / "page.html")
    assert page.inner_text("#selection").startswith(f"{2**40:,} configurations: {2**38:,} estimated to fail")
    assert page.input_value("#file") == "z.cuh" and "more files did not fit" in page.inner_text("#files-left-out")
    choose(page, M39="true")
    assert states(page) == ["unchecked"]


def test_a_report_without_evidence_claims_nothing(checked, visit, tmp_path):
    finding = replace(checked.report.findings[0], message=MARKUP + "\x1b\udcff", location=Location("gone.cu", 7))
    report, space = replace(checked.report, findings=(finding,)), session_of(checked.root).matrix.space
    write_page(tmp_path / "page.html", report, checked.root, space, None, None)
    choose(page := visit(tmp_path / "page.html"), TORCH="any", OLD="any", UNUSED="any")
    assert states(page) == ["fails", "unchecked"] and f"{MARKUP}??" in page.inner_text("h3")


def test_a_run_that_stopped_before_it_had_a_space(checked, visit, tmp_path):
    write_page(tmp_path / "page.html", report_of(Progress(), "cover", "budget", 1), checked.root, None, None, None)
    page = visit(tmp_path / "page.html")
    assert states(page) == [] and "the budget ran out" in page.inner_text("#summary")


def test_a_bad_place_is_refused_before_the_work(checked, tmp_path):
    with pytest.raises(EverybuildError, match="give --html a file"):
        checked.check(html=tmp_path / "no/page.html")
