"""Check the stored objects and the teams' storage charges against the records, before and after garbage collection.

The references and charges are derived here with SQL, from the rules in docs/limits.md, and not with the site's code.
"""

import hashlib
from collections import Counter

from tests.soak.deployment import run_query

# The site is stopped, so no grace period is needed. `clean_storage` deletes a blob in its second pass.
GARBAGE_COLLECTION_SCRIPT = """
from datetime import timedelta
from django.conf import settings
from blindrun.models import Team
from blindrun.services.usage import deletion
from blindrun.storage.cleanup import clean_storage
settings.LEASE_S, deletion.ORPHAN_AGE = 0, timedelta(0)
for team in Team.objects.all():
    deletion.delete_unused_files(team.memberships.get().user, team)
deletion.purge_storage()
for _ in range(2):
    clean_storage(grace_period=timedelta(0))
"""
# Each row has a team, a blob that it pays for, and the bytes of text that are charged with that blob.
CHARGED_FILES_QUERY = """
SELECT team_id, archive, coalesce(length(lock), 0) FROM blindrun_image image
    LEFT JOIN blindrun_codebuild build ON build.image_id = image.id WHERE architecture <> ''
UNION SELECT team_id, part, 0 FROM blindrun_image, jsonb_array_elements_text(parts) part
    WHERE reference <> 'code' OR NOT EXISTS (SELECT FROM blindrun_runtime runtime WHERE runtime.parts ? part)
UNION SELECT team_id, digest, length(requirements) FROM blindrun_codearchive
UNION SELECT team_id, digest, 0 FROM blindrun_run, unnest(ARRAY[predictions, evaluator_input, evaluator_output]) digest
    WHERE NOT hidden AND digest <> ''
"""
UNCHARGED_FILES_QUERY = """
SELECT unnest(ARRAY[inputs, train, truth]) FROM blindrun_splitrevision
UNION SELECT unnest(ARRAY[archive, smoke_inputs, smoke_truth]) FROM blindrun_trainingdataversion
UNION SELECT unnest(ARRAY[image, program]) FROM blindrun_evaluator
UNION SELECT jsonb_array_elements_text(parts) FROM blindrun_runtime
UNION SELECT unnest(ARRAY[predictions, evaluator_input, evaluator_output]) FROM blindrun_run WHERE hidden
"""
RUN_CHARGES_QUERY = """
SELECT run.team_id, run.id::text,
    (SELECT coalesce(sum(octet_length(log)), 0) FROM blindrun_attempt WHERE run_id = run.id)
    + (SELECT coalesce(sum(length(npz) + length(data::text)), 0) FROM blindrun_score score
        JOIN blindrun_replicates replicates ON replicates.score_id = score.id
        JOIN blindrun_scoredetail detail ON detail.score_id = score.id WHERE run_id = run.id)
FROM blindrun_run run JOIN blindrun_submission submission ON submission.id = submission_id
WHERE NOT hidden AND NOT files_deleted
"""


class StorageSnapshot:
    """The objects in `blob_store`, and the references and charges in the database."""

    def __init__(self, blob_store):
        self.object_sizes, self._corrupt_names = {}, []
        for name, content in blob_store.read_objects():
            digest = hashlib.sha256(content).hexdigest()
            if name == f"{digest[:2]}/{digest}":
                self.object_sizes[digest] = len(content)
            elif name != "owner":
                self._corrupt_names.append(name)
        charged_files = run_query(CHARGED_FILES_QUERY)
        self._referenced = {row[1] for row in charged_files} | {row[0] for row in run_query(UNCHARGED_FILES_QUERY)}
        self._referenced.discard("")
        self._expected_charges = {
            (team_id, "file", digest): self.object_sizes.get(digest, 0) + text_bytes
            for team_id, digest, text_bytes in charged_files
        } | {(team_id, "run", run_id): size for team_id, run_id, size in run_query(RUN_CHARGES_QUERY)}
        charges = run_query("SELECT * FROM blindrun_storagecharge WHERE kind <> 'registry'")
        self.charges = {(charge.team_id, charge.kind, charge.key): charge.size for charge in charges}

    def find_violations(self, *, allows_orphans):
        """Yield a message for each violated invariant.

        An interrupted request can leave an object and its charge without a record. `allows_orphans` accepts those.
        """
        yield from (f"the object {name} does not match its digest" for name in self._corrupt_names)
        yield from (f"the object {digest} is missing" for digest in self._referenced - self.object_sizes.keys())
        if not allows_orphans:
            yield from (f"the object {digest} is orphaned" for digest in self.object_sizes.keys() - self._referenced)
        for key in sorted(self.charges.keys() | self._expected_charges.keys()):
            (team_id, kind, name), actual, expected = key, self.charges.get(key), self._expected_charges.get(key)
            if actual != expected and not (allows_orphans and kind == "file" and expected is None):
                yield f"team {team_id} is charged {actual} bytes for the {kind} {name}; expected {expected}"


def check_registry_charges(participants):
    """Yield a message for each of `participants` whose pushes are charged outside its own bounds."""
    select_charges = "SELECT email, sum(size) FROM blindrun_storagecharge JOIN blindrun_user u ON u.id = user_id"
    charged_bytes = Counter(dict(run_query(f"{select_charges} WHERE kind = 'registry' GROUP BY email")))
    for participant in participants:
        low, actual, high = (
            participant.min_registry_bytes,
            charged_bytes[participant.email],
            participant.max_registry_bytes,
        )
        if not low <= actual <= high:
            yield f"{participant.email} is charged {actual} bytes for pushes; expected {low} to {high}"
