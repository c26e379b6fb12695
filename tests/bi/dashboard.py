"""The dashboard, as Superset's API takes it: four charts and a filter."""

import json
import os

from server import Api

AIRCRAFT = {
    "expressionType": "SIMPLE",
    "aggregate": "COUNT_DISTINCT",
    "column": {"column_name": "tailnum"},
    "label": "Aircraft",
}
IN_2013 = {
    "expressionType": "SIMPLE",
    "clause": "WHERE",
    "subject": "time_hour",
    "operator": "TEMPORAL_RANGE",
    "comparator": "2013-01-01 : 2014-01-01",
}
SERIES = {"viz_type": "echarts_timeseries_line", "x_axis": "time_hour", "show_legend": True}
CHARTS = {
    "Aircraft each week": SERIES | {"time_grain_sqla": "P1W"},
    "The five largest fleets each month": SERIES
    | {"time_grain_sqla": "P1M", "groupby": ["carrier"], "limit": 5},
    "Aircraft by airport and carrier": {
        "viz_type": "pivot_table_v2",
        "groupbyRows": ["origin"],
        "groupbyColumns": ["carrier"],
        "aggregateFunction": "Sum",
        "metricsLayout": "COLUMNS",
        "valueFormat": ",d",
        "rowTotals": True,
        "colTotals": True,
    },
    "Aircraft by airport": {
        "viz_type": "table",
        "query_mode": "aggregate",
        "groupby": ["origin"],
        "show_totals": True,
    },
}
# Each row's height, and the width of each chart in it, in the order of CHARTS.
ROWS = [(45, [6, 6]), (36, [9, 3])]


def create_dataset(api: Api) -> int:
    host, name = os.environ["PGHOST"], os.environ["PGDATABASE"]
    uri = f"postgresql+psycopg2://analyst@/{name}?host={host}"
    database = api.call("POST", "database/", {"database_name": "demo", "sqlalchemy_uri": uri})
    table = {"database": database["id"], "schema": "public", "table_name": "flights"}
    return api.call("POST", "dataset/", table)["id"]


def create_dashboard(api: Api, dataset: int) -> int:
    heading = {"dashboard_title": "Aircraft out of New York, 2013", "published": True}
    dashboard = api.call("POST", "dashboard/", heading)["id"]
    charts = []
    for name, form in CHARTS.items():
        shared = {"datasource": f"{dataset}__table", "metrics": [AIRCRAFT], "row_limit": 10000}
        chart = {
            "slice_name": name,
            "viz_type": form["viz_type"],
            "datasource_id": dataset,
            "datasource_type": "table",
            "dashboards": [dashboard],
            "params": json.dumps(form | shared | {"adhoc_filters": [IN_2013]}),
        }
        charts.append(api.call("POST", "chart/", chart)["id"])
    metadata = {"native_filter_configuration": [airport_filter(dataset)]}
    details = {"position_json": json.dumps(layout(charts)), "json_metadata": json.dumps(metadata)}
    api.call("PUT", f"dashboard/{dashboard}", details)
    return dashboard


def airport_filter(dataset: int) -> dict:
    return {
        "id": "NATIVE_FILTER-airport",
        "type": "NATIVE_FILTER",
        "name": "Airport",
        "filterType": "filter_select",
        "targets": [{"datasetId": dataset, "column": {"name": "origin"}}],
        "controlValues": {"multiSelect": True},
        "defaultDataMask": {"extraFormData": {}, "filterState": {}},
        "cascadeParentIds": [],
        "scope": {"rootPath": ["ROOT_ID"], "excluded": []},
    }


def layout(charts: list[int]) -> dict:
    nodes: dict = {"DASHBOARD_VERSION_KEY": "v2"}

    def add(kind: str, name: str, parents: list[str], **meta: object) -> list[str]:
        nodes[name] = {"type": kind, "id": name, "parents": parents, "children": [], "meta": meta}
        if parents:
            nodes[parents[-1]]["children"].append(name)
        return [*parents, name]

    grid = add("GRID", "GRID_ID", add("ROOT", "ROOT_ID", []))
    remaining = iter(charts)
    for number, (height, widths) in enumerate(ROWS):
        row = add("ROW", f"ROW-{number}", grid, background="BACKGROUND_TRANSPARENT")
        for width, chart in zip(widths, remaining, strict=False):
            add("CHART", f"CHART-{chart}", row, chartId=chart, width=width, height=height)
    return nodes
