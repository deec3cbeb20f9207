"""Every model and relation has a rule for deletion. Declare new ones in services/deletion/declarations.py."""

from django.apps import apps
from django.db import models

from blindrun.models import Submission, Task, Team, User
from blindrun.services.deletion import declarations
from blindrun.services.deletion.declarations import Action
from blindrun.services.deletion.records import get_field_label, is_dependent, list_relations

MODELS = list(apps.get_app_config("blindrun").get_models(include_auto_created=True))
FIELDS = [field for model in MODELS for field in model._meta.fields]


def find_dependent_models(root):
    found, queue = set(), [root]
    while queue:
        if (model := queue.pop()) not in found:
            found.add(model)
            queue += [relation.model for relation in list_relations(model) if is_dependent(relation)]
    return found


def test_every_model_is_deleted_with_a_task_or_an_account_or_is_declared():
    # This includes each model that refers to a blob, which is erased when its record is deleted.
    deleted = find_dependent_models(Task) | find_dependent_models(User)
    other_names = {model.__name__ for model in MODELS if model not in deleted}
    assert other_names == declarations.REFERENCE_COUNTED_MODELS | declarations.SITE_MODELS & other_names


def test_no_relation_blocks_a_deletion():
    blocking = [
        get_field_label(relation)
        for model in find_dependent_models(Task) | find_dependent_models(User)
        for relation in list_relations(model)
        if not is_dependent(relation) and relation.remote_field.on_delete is not models.SET_NULL
    ]
    assert blocking == []
    assert set(map(get_field_label, FIELDS)) >= declarations.DEPENDENT_RELATIONS


def test_every_relation_to_a_user_is_declared():
    actual = {
        get_field_label(relation): Action.DELETE if is_dependent(relation) else Action.CLEAR
        for relation in list_relations(User)
    }
    assert actual == declarations.USER_RELATIONS


def test_every_email_field_is_declared():
    labels = {get_field_label(field) for field in FIELDS if isinstance(field, models.EmailField)}
    assert labels - {"User.email"} == set(declarations.EMAIL_FIELDS)


def test_every_relation_to_a_team_or_a_submission_is_declared():
    labels = {get_field_label(relation) for model in (Team, Submission) for relation in list_relations(model)}
    assert labels == set(declarations.TEAM_RELATIONS)


def test_every_text_field_of_a_team_is_personal_or_set_by_the_site():
    text_types = models.CharField | models.TextField | models.JSONField
    names = {field.name for field in Team._meta.fields if isinstance(field, text_types)}
    assert names - set(declarations.PERSONAL_TEAM_FIELDS) == {"name", "edition", "disqualification"}


def test_every_permanent_link_and_credential_is_declared():
    key_models = {field.model.__name__ for field in FIELDS if field.name == "key" and field.has_default()}
    assert key_models == declarations.PERMANENT_LINK_MODELS
    exported_models = {relation.model for relation in list_relations(User)}
    hashes = {get_field_label(field) for field in FIELDS if field.model in exported_models and "hash" in field.name}
    assert hashes <= declarations.UNEXPORTED_FIELDS
