"""Opens the dashboard in a browser, and checks every query that it sends.

The role has `tally.use_cubes = require`, and each query's plan must show that it read cells and no
row of the table. Each is then sent again with pg_tally switched off, and must get the same rows.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from dashboard import AIRCRAFT, CHARTS, create_dashboard, create_dataset
from playwright.sync_api import Page, expect, sync_playwright
from server import Api, superset


def browse(api: Api, dashboard: int, picture: str) -> list[tuple[dict, dict]]:
    """Looks at all airports and then at one. Returns each request for data, with its answer."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=os.environ["CHROMIUM"],
            # Superset's pages load a tracking pixel.
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"],
        )
        page = browser.new_page(viewport={"width": 1500, "height": 900}, base_url=api.url)
        page.request.post("/login/", form={"username": "admin", "password": api.password})
        responses = []
        page.on("response", lambda it: "/chart/data" in it.url and responses.append(it))

        page.goto(f"/superset/dashboard/{dashboard}/?expand_filters=1")
        wait_for(page, responses, len(CHARTS) + 1)
        page.screenshot(path=picture)

        page.get_by_role("combobox").first.click()
        page.get_by_title("JFK").last.click()
        page.get_by_role("button", name="Apply filters").click()
        wait_for(page, responses, 2 * len(CHARTS) + 1)
        return [(response.request.post_data_json, response.json()) for response in responses]


def wait_for(page: Page, responses: list, count: int) -> None:
    while len(responses) < count:
        page.wait_for_event("response", timeout=120_000)
    for response in responses:
        assert response.ok, response.text()
    expect(page.locator(".chart-container canvas")).to_have_count(2, timeout=60_000)
    expect(page.locator(".pvtTable")).to_be_visible(timeout=60_000)
    # The lines are drawn with an animation.
    page.wait_for_timeout(2000)


def rows(answer: dict) -> list[list[str]]:
    return [sorted(map(json.dumps, result["data"])) for result in answer["result"]]


def check_that_the_cube_is_required(api: Api, dataset: int) -> None:
    query = {"columns": ["air_time"], "metrics": [AIRCRAFT]}
    try:
        api.call(
            "POST",
            "chart/data",
            {"datasource": {"id": dataset, "type": "table"}, "queries": [query]},
        )
    except RuntimeError as error:
        assert "cube" in str(error), error
    else:
        raise AssertionError("a query that no cube covers was answered")


def check_that_only_cells_are_read(query: str) -> None:
    explain = ["psql", "-XAt", "--username=analyst", "--command", f"EXPLAIN ANALYZE {query}"]
    plan = subprocess.run(explain, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert "Scan on flights" not in plan, plan
    assert set(re.findall(r"Live Rows: (\d+)", plan)) == {"0"}, plan


def main(picture: str) -> None:
    with superset(Path("target/superset.log")) as api:
        dataset = create_dataset(api)
        exchanges = browse(api, create_dashboard(api, dataset), picture)
        check_that_the_cube_is_required(api, dataset)
        queries = [result["query"] for _, answer in exchanges for result in answer["result"]]
        for query in queries:
            check_that_only_cells_are_read(query)

        for setting in ("tally.use_cubes", "tally.accelerate"):
            subprocess.run(["psql", "-Xqc", f"ALTER ROLE analyst SET {setting} = off"], check=True)
        for request, answer in exchanges:
            from_table = api.call("POST", "chart/data", request | {"force": True})
            assert not any(result["is_cached"] for result in from_table["result"])
            assert all(rows(answer)) and rows(answer) == rows(from_table), request

    for sign in ("DATE_TRUNC('week'", "series_limit", "IN ('JFK')"):
        assert any(sign in query for query in queries), f"no query has {sign}"
    print(f"All {len(queries)} queries came from the cube, with the table's numbers: {picture}")


if __name__ == "__main__":
    main(sys.argv[1])
