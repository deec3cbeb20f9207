"""API tokens."""

from blindrun.models import ApiToken
from blindrun.services import tokens


def test_token_is_stored_hashed_and_can_be_revoked(scenario):
    token = tokens.create_token(scenario.owner, name="Laptop")
    api_token = ApiToken.objects.get()
    assert token not in str(vars(api_token))
    tokens.revoke_token(scenario.other_user, api_token.pk)
    assert tokens.authenticate_user(token) == scenario.owner
    assert tokens.authenticate_user(api_token.token_hash) is None
    tokens.revoke_token(scenario.owner, api_token.pk)
    assert tokens.authenticate_user(token) is None
