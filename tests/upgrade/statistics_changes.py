"""How the current intervals and paired tests change what release 0.1.0 recorded. No value changes."""

BIAS_MEASURES = {"bias_auc", "bias_parity", "subgroup_auc", "bpsn_auc", "bnsp_auc"}
UNCERTAINTY_KEYS = {"low", "high", "p_value"}


def omit_changed_statistics(recorded, omitted_keys=frozenset()):
    """Return `recorded` without the bounds and p-values of the bias measures, or those of differences in recall."""
    if isinstance(recorded, list):
        return [omit_changed_statistics(item, omitted_keys) for item in recorded]
    if not isinstance(recorded, dict):
        return recorded
    converted = {}
    for key, value in recorded.items():
        # The comparison of `blindrun compare` names the ranking metric's interval "score".
        is_bias_ranking = key == "entries" and recorded.get("metric") in BIAS_MEASURES
        is_changed = key in BIAS_MEASURES or is_bias_ranking or (key == "recall" and "p_value" in str(value))
        if key not in omitted_keys:
            converted[key] = omit_changed_statistics(value, UNCERTAINTY_KEYS if is_changed else omitted_keys)
    return converted
