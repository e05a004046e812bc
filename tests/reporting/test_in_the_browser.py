"""The report and the kedro-viz site, in headless Chromium."""

import json
import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from playwright.sync_api import expect, sync_playwright

from histolens.runs.manifest import find_manifest
from tests.projects import finish, kedro, start, table

LAYERS = ["files", "images", "features", "validation", "models", "results", "reporting"]
HOSTILE = "<script>alert(1)</script><img src=x.png>"


@pytest.fixture
def page():
    """A page that can reach nothing outside this machine, with its `errors` and `requests`."""
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.errors, page.requests = [], []
        page.on(
            "console",
            lambda line: (
                line.type == "error" and page.errors.append(f"{line.text} {line.location}")
            ),
        )
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.on("request", lambda request: page.requests.append(request.url))
        outside = lambda url: url.startswith("http") and "//127.0.0.1:" not in url  # noqa: E731
        page.route(outside, lambda route: route.fulfill(body=""))
        yield page


def test_the_report_stands_alone_and_keeps_names_as_text(project, page):
    rows = [f"synthetic_tile_{n:03d},{n},{n % 5}" for n in range(12)]
    (project / "own.csv").write_text("\n".join([f"tile,{HOSTILE},=1+1", *rows]))
    output = kedro(project, "data.concept_table=own.csv")
    assert table(project, output, "concept_scores")["concept"].tolist()[-2:] == [HOSTILE, "'=1+1"]

    report = find_manifest(project, None).report_in(project)
    page.goto(report.as_uri())
    expect(page.locator(".conclusion").first).to_contain_text("The classifier is right on")
    expect(page.get_by_role("cell", name=HOSTILE).first).to_be_visible()
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) >= 8 and min(widths) > 100
    assert page.locator("script").count() == 0
    assert not page.errors
    assert [url for url in page.requests if not url.startswith("data:")] == [report.as_uri()]
    assert str(project) not in report.read_text()


def test_kedro_viz_shows_the_pipelines_and_previews_of_the_last_run(finished, project, page):
    kedro(project, "rcv.layers=[layer2]", "--to-nodes", "score_concepts")
    kedro(project)  # reuses scores that are no longer the newest
    finish(start(project, "-m", "kedro", "viz", "build", "--include-previews"))
    graph = json.loads((project / "build/api/main").read_text())
    five = {"feature_engineering", "cnn_training", "rcv_analysis", "zernike_ann", "lime_explain"}
    assert five <= {pipeline["id"] for pipeline in graph["pipelines"]}
    assert graph["layers"] == LAYERS
    ids = {node["name"]: node["id"] for node in graph["nodes"]}
    previews = {
        name: json.loads((project / "build/api/nodes" / ids[name]).read_text())
        for name in ("concept_scores", "rcv_figures", "test_patches")
    }
    assert len(previews["concept_scores"]["preview"]["data"]) == len(
        table(*finished, "concept_scores")
    )
    assert [found["preview_type"] for found in previews.values()] == [
        "TablePreview",
        "ImagePreview",
        "ImagePreview",
    ]

    handler = partial(SimpleHTTPRequestHandler, directory=project / "build")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        page.goto(
            f"http://127.0.0.1:{server.server_port}/?pid=rcv_analysis&sid={ids['concept_scores']}"
        )
        expect(page.get_by_text("br_scaled").first).to_be_attached(timeout=60_000)
        server.shutdown()
    # kedro-viz's page asks for api/metadata, which its own build does not write.
    assert not [error for error in page.errors if "metadata" not in error]
