"""Both UIs in headless Chromium. The screenshots stay in the test's temporary folder."""

from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.e2e.services import program
from tests.e2e.stack import listens, until, up, versions, write_settings
from tests.running import seqrec

pytestmark = pytest.mark.slow

QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
PATIENCE_MS = 120_000


@contextmanager
def browser_page(chromium):
    """Yield a page, and check at the end that it asked for nothing beyond this machine."""
    outside = []

    def refuse(route):
        outside.append(route.request.url)
        route.abort()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_page(viewport={"width": 1600, "height": 1000})
        page.set_default_timeout(PATIENCE_MS)
        expect.set_options(timeout=PATIENCE_MS)
        page.route(lambda url: urlsplit(url).hostname != "127.0.0.1", refuse)
        yield page
        browser.close()
    assert outside == []


def trigger_in_airflow(page, airflow, as_of, overrides, pictures):
    page.goto(f"{airflow.address}/dags/seqrec_nightly")
    page.fill("input[name=username]", "admin")
    page.fill("input[name=password]", airflow.home.password())
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Trigger").first.click()
    page.fill("#element_as_of", as_of)
    page.fill("#element_overrides", "\n".join(overrides))
    page.locator("#element_overrides").blur()
    page.screenshot(path=pictures / "airflow-form.png")
    page.get_by_test_id("trigger-dag-submit").click()


def compare_in_mlflow(page, address, names, pictures):
    page.goto(address)
    page.get_by_role("button", name="Close", exact=True).last.click()  # MLflow's assistant
    for name in names:
        expect(page.get_by_role("link", name=name, exact=True)).to_be_visible()
    for column in ("hit_rate_20", "mrr_20", "promotion"):
        expect(page.get_by_role("columnheader", name=column).first).to_be_visible()
    page.screenshot(path=pictures / "mlflow-runs.png")
    page.locator(".ag-header-select-all input:visible").check()
    page.get_by_role("button", name="Compare", exact=True).click()
    expect(page.get_by_text("Comparing 2 Runs")).to_be_visible()
    for text in ("model.layers", "hit_rate_20"):
        expect(page.get_by_text(text, exact=True).first).to_be_attached()
    expect(page.locator(".js-plotly-plot canvas, .parcoords canvas").first).to_be_attached()
    page.screenshot(path=pictures / "mlflow-compare.png")


def test_trigger_a_run_in_airflow_and_compare_it_in_mlflow(tmp_path):
    chromium, home = program("chromium", "chromium"), tmp_path / "home"
    source = listens(tmp_path / "logs", "--end=2024-12-11")
    write_settings(home / "seqrec.toml", input=source, train={"epochs": 4})
    seqrec("run", f"--home={home}")
    with up(home) as running, browser_page(chromium) as page:
        trigger_in_airflow(page, running.airflow, "2024-12-11", ["model.layers=1"], tmp_path)
        (run,) = until(lambda: running.runs("manual"), seconds=120)
        running.succeeds(run)
        page.goto(f"{running.airflow.address}/dags/seqrec_nightly/runs/{run}")
        expect(page.get_by_text("Success").first).to_be_visible()
        page.screenshot(path=tmp_path / "airflow-run.png")
        names = ["2024-12-11 full build", "2024-12-11 full build model.layers=1"]
        compare_in_mlflow(page, running.mlflow, names, tmp_path)
    assert versions(f"sqlite:///{home}/mlflow.db") == (["2024-12-11"] * 2, 1)
