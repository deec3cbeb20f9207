"""Adapters that learn a target other than one class. `ADAPTERS` has one for each field of the training lines."""

from blindrun_baselines.targets.base import TargetAdapter
from blindrun_baselines.targets.item_adapters import DistributionAdapter, LabelSetAdapter, ValueAdapter
from blindrun_baselines.targets.span_adapter import SpanAdapter

ADAPTERS: dict[str, type[TargetAdapter]] = {
    adapter.field: adapter for adapter in (LabelSetAdapter, SpanAdapter, DistributionAdapter, ValueAdapter)
}
