"""How the disclosure levels change the API responses that release 0.1.0 recorded."""

# The phase on the split that 0.1.0 had closed, and its comparison, whose response names no phase.
CLOSED_PHASE, CLOSED_COMPARISON = "Archive", "runs/21/compare/26?track=main"
NO_USAGE = {"runtime": "", "memory": "", "runtime_s": None, "peak_memory_bytes": None}


def apply_disclosure_levels(recorded):
    """Return `recorded` ({viewer: {path: response}}) with rounded results live, and closed ones published."""
    return {
        viewer: {path: convert_response(response, viewer, path) for path, response in responses.items()}
        for viewer, responses in recorded.items()
    }


def convert_response(response, viewer, path):
    if not isinstance(body := response.get("body"), dict):
        return response
    body = convert_result(body, viewer, path)
    if path.startswith("submissions/"):
        body = body | {"runs": [convert_result(run, viewer, path) for run in body["runs"]]}
    return response | {"body": body}


def convert_result(result, viewer, path):
    was_closed = viewer != "organiser" and (result.get("phase") == CLOSED_PHASE or path == CLOSED_COMPARISON)
    is_published = was_closed and result.get("disclosure") == "full" and result.get("hidden", True)
    if not is_published and result.get("disclosure") != "rounded":
        return result
    result = result | {"disclosure": "rounded", "level": "published" if is_published else "live"}
    if "rows" in result:
        rows = [convert_row(row, result["metric"], is_published) for row in result["rows"]]
        if is_published:
            return omit_keys(result, "slices") | {"rows": rows}
        return omit_keys(result, "better") | {"rows": rows, "slices": [], "metrics": [result["metric"]]}
    if "mcnemar" in result:
        row = result["metrics"][result["metric"]]
        expected_row = {side: keep_value(row[side]) for side in "ab"}
        expected_row["distinguishable"] = row["distinguishable"] if is_published else None
        return result | {"mcnemar": None, "metrics": {result["metric"]: expected_row}}
    results = [convert_score(score, is_published) for score in result["results"]]
    return result | {"results": results, "usage": None, "log": None, "exit_code": None, "detail": ""}


def convert_row(row, metric, is_published):
    metrics = keep_values(row["metrics"], None if is_published else metric)
    return (row if is_published else omit_keys(row, "tied_with_first")) | NO_USAGE | {"metrics": metrics}


def convert_score(score, is_published):
    metrics = keep_values(score["metrics"], None if is_published else next(iter(score["metrics"])))
    return omit_keys(score, "slices", "slice_items", "slice_decimals") | {"metrics": metrics, "confusion": None}


def keep_values(metrics, only_metric):
    return {name: keep_value(estimate) for name, estimate in metrics.items() if only_metric in (None, name)}


def keep_value(estimate):
    """Intervals are now coarser, so only the value is compared, to four decimals."""
    return {"value": estimate["value"] and round(estimate["value"], 4)}


def omit_keys(record, *keys):
    return {key: value for key, value in record.items() if key not in keys}
