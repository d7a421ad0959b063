"""Both UIs in headless Chromium. The screenshots stay in the test's temporary folder."""

from contextlib import contextmanager
from urllib.parse import unquote, urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from seqrec_jobs.local.airflow_api import DAG
from tests.calling import seqrec
from tests.e2e.services import program
from tests.e2e.stack import listens, until, up, versions, write_settings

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
        page = browser.new_page(viewport={"width": 1440, "height": 1000})
        page.set_default_timeout(PATIENCE_MS)
        expect.set_options(timeout=PATIENCE_MS)
        page.route(lambda url: urlsplit(url).hostname != "127.0.0.1", refuse)
        yield page
        browser.close()
    assert outside == []


def log_in(page, airflow, pictures):
    page.goto(airflow.address)
    page.fill("input[name=username]", "admin")
    page.fill("input[name=password]", airflow.home.password())
    page.keyboard.press("Enter")
    expect(page.get_by_text("Triggerer")).to_be_visible()
    until(lambda: airflow.call("GET", "monitor/health")["triggerer"]["status"] == "healthy", 120)
    page.screenshot(path=pictures / "airflow-home.png")


def open_form(page, airflow):
    page.goto(f"{airflow.address}/dags/seqrec_nightly")
    page.get_by_role("button", name="Trigger").first.click()


def trigger(page, airflow, as_of, overrides, pictures):
    open_form(page, airflow)
    page.fill("#element_as_of", as_of)
    page.fill("#element_overrides", "\n".join(overrides))
    page.locator("#element_overrides").blur()
    page.screenshot(path=pictures / "airflow-form.png")
    page.get_by_test_id("trigger-dag-submit").click()


def backfill_with_an_override(page, airflow, pictures):
    open_form(page, airflow)
    page.get_by_text("Backfill", exact=True).last.click()
    for _ in ("from", "to"):
        page.get_by_text("Select date and time").first.click()
        page.locator("input[placeholder='YYYY/MM/DD']:visible").fill("2024/12/09")
        page.get_by_text("Date Range", exact=True).click()
        expect(page.locator("input[placeholder='YYYY/MM/DD']:visible")).to_have_count(0)
    page.fill("#element_overrides", "model.layers=0")
    page.locator("#element_overrides").blur()
    page.get_by_role("button", name="Run Backfill").click()
    expect(page.get_by_text("Airflow would drop your answers")).to_be_visible()
    page.screenshot(path=pictures / "airflow-backfill.png")
    page.get_by_text("Override parameters on existing runs", exact=True).click()
    page.get_by_role("button", name="Run Backfill").click()


def compare_in_mlflow(page, address, names, pictures):
    page.goto(address)
    for name in names:
        expect(page.get_by_role("link", name=name, exact=True)).to_be_visible()
    for column in ("next_day.hit_rate_20", "scored"):
        expect(page.get_by_role("columnheader", name=column).first).to_be_visible()
    page.screenshot(path=pictures / "mlflow-runs.png")
    page.locator(".ag-header-select-all input:visible").check()
    page.get_by_role("button", name="Compare", exact=True).click()
    expect(page.get_by_text("Comparing 2 Runs")).to_be_visible()
    for text in ("model.layers", "hit_rate_20"):
        expect(page.get_by_text(text, exact=True).first).to_be_attached()
    expect(page.locator(".js-plotly-plot canvas, .parcoords canvas").first).to_be_attached()
    page.screenshot(path=pictures / "mlflow-compare.png")


def test_a_run_from_airflows_form_to_mlflow_and_back(tmp_path):
    chromium, home = program("chromium", "chromium"), tmp_path / "home"
    source = listens(tmp_path / "logs", "--end=2024-12-11")
    schedule = {"retries": 2, "cron": "0 2 9 12 *"}  # so that no night is due with its logs in
    write_settings(home / "seqrec.toml", input=source, train={"epochs": 4}, schedule=schedule)
    seqrec("run", f"--home={home}", "--as-of=2024-12-10")
    with up(home) as running, browser_page(chromium) as page:
        airflow = running.airflow
        log_in(page, airflow, tmp_path)
        trigger(page, airflow, "2024-12-11", ["model.layers=1"], tmp_path)
        (run,) = until(lambda: running.runs("manual"), seconds=120)
        running.succeeds(run)

        page.goto(run_page := f"{airflow.address}/dags/seqrec_nightly/runs/{run}")
        note = airflow.call("GET", f"{DAG}/dagRuns/{run}")["note"]
        assert "the champion stays. [Open it in MLflow]" in note
        assert "Read 8,000 rows" in note
        assert "version 2, for 2024-12-11, is registered but not promoted" in note
        expect(page.get_by_text("Success").first).to_be_visible()
        page.screenshot(path=tmp_path / "airflow-run.png")
        page.goto(f"{run_page}/tasks/promote/details")
        page.goto(page.get_by_role("link", name="MLflow run").get_attribute("href"))
        page.get_by_role("button", name="Close", exact=True).last.click()  # MLflow's assistant
        back = page.get_by_role("link", name="This run in Airflow")
        assert unquote(back.get_attribute("href")) == run_page
        page.screenshot(path=tmp_path / "mlflow-run.png")

        names = ["2024-12-10 full build", "2024-12-11 full build model.layers=1"]
        compare_in_mlflow(page, running.mlflow, names, tmp_path)

        backfill_with_an_override(page, airflow, tmp_path)
        (run,) = until(lambda: running.runs("backfill"), seconds=120)
        tasks = airflow.follow(run)
        assert "Setting model.layers" in airflow.failure(tasks)
        assert tasks["wait"]["try_number"] == 1
    assert versions(f"sqlite:///{home}/mlflow.db") == (["2024-12-10", "2024-12-11"], 1)
