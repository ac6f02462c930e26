import pytest

from sssf.core.base.secrets import Secrets, credentials_in, values_in

pytestmark = pytest.mark.quick
ENV_FILE = """\ufeff# a comment\r
export GREETING="two words here"\r
PIN_SECRET=4321 # old\r
HOST=localhost
DB_PASSWORD=postgres
MAX_TOKENS=4096
KEY_FILE_SECRET=/etc/ssl/app.pem
STRIPE_KEY='lark-cedar-13'
# OLD_TOKEN=was-in-use-1
URL=postgres://app:pa55word@db/app
SALT=9f8e7d6c5b4a39281706f5e4
MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcw==
A=1
"""


def test_only_what_is_plainly_secret_is_a_credential():
    assert set(credentials_in(ENV_FILE)) == {
        "lark-cedar-13",
        "was-in-use-1",
        "pa55word",
        "9f8e7d6c5b4a39281706f5e4",
        "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcw==",
    }


def test_a_later_command_hides_them_from_fingerprints_that_do_not_hold_them():
    environment = {"DEPLOY_TOKEN": "a8f3k2j9d0s7", "CACHE": "redis://:r3d1s-pw@h", "PWD": "my-folder-1", "A": "abc123x"}
    fingerprints = Secrets().add_environment(environment).fingerprints
    assert "a8f3k2j9d0s7" not in str(fingerprints)
    said = {"lines": ["xa8f3k2j9d0s7y r3d1s-pw", 1], "plain": "a8f3k2 my-folder-1 abc123x"}
    assert Secrets(fingerprints).hide_within(said) == said | {"lines": ["x[secret]y [secret]", 1]}


def test_secrets_that_overlap_are_both_hidden():
    assert Secrets().add(["abcdef12", "ef1234567", "abcdef"]).hide("<abcdef1234567>") == "<[secret]>"


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("curl -H 'Authorization: Bearer abcdef0123456789'", "abcdef0123456789"),
        ("API_TOKEN=s3cr3t ./deploy", "s3cr3t"),
        ("deploy --password s3cr3t", "s3cr3t"),
        ('{"api_key": "0123456789"}', "0123456789"),
        ("postgres://app:s3cr3t@db/app", "s3cr3t"),
        ("it is ghp_" + "a" * 36, "a" * 20),
        ("from the file: two words here", "two words"),
        ("pin 4321", "4321"),
    ],
)
def test_a_page_also_hides_lookalikes_and_every_value(text, hidden):
    shown = Secrets().add(values_in(ENV_FILE)).hide_with_lookalikes(text)
    assert hidden not in shown and "[secret]" in shown


@pytest.mark.parametrize(
    "text", ["token = lexer.next_token()  # a comment, A=1", "Add a --token flag", "Use Bearer authentication"]
)
def test_plain_talk_about_secrets_is_left_alone(text):
    assert Secrets().add(values_in(ENV_FILE)).hide_with_lookalikes(text) == text
