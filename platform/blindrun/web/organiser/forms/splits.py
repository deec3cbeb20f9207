"""Forms for a split's downloads and ground truth."""

from typing import Any

from django import forms

from blindrun.models import Split
from blindrun.services.tasks.preparation import OPTIONS


class DownloadsForm(forms.Form):
    inputs = forms.BooleanField(label="Teams can download the inputs", required=False)
    truth = forms.BooleanField(
        label="Teams can download the truth",
        required=False,
        help_text="Anyone who has it can score perfectly, so share it when no ranking depends on it.",
    )
    accept_overlap = forms.BooleanField(
        label="Share even if a hidden split has the same items",
        required=False,
        help_text="This discloses those items of the hidden split too.",
    )

    def __init__(self, data: Any = None, files: Any = None, *, split: Split) -> None:
        super().__init__(data, files, initial={"inputs": split.inputs_downloadable, "truth": split.truth_downloadable})
        if not self.is_bound:  # The override is offered only after a rejection.
            del self.fields["accept_overlap"]


class TruthForm(forms.Form):
    file = forms.FileField(label="Corrected truth")
    encoding = forms.CharField(required=False, max_length=200, help_text=OPTIONS["encoding"].metadata["help"])
