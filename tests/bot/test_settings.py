import pytest

from handrail.bot.settings.errors import SetupError
from handrail.bot.settings.load import load_settings
from handrail.bot.settings.task_files import load_tasks

WHOLE = """
tasks = ["tasks.py"]
database = "data/handrail.db"
language = "zh"

[telegram]
token = "1:from-file"
api_url = "http://127.0.0.1:1"

[slack]
bot_token = "xoxb-1"
app_token = "xapp-1"

[http]
listen = "127.0.0.1:8080"

[roles]
member = ["telegram:1001", " Slack:u01ab "]

[channels]
operator = "telegram:-100123"
"""


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "handrail.toml").write_text(text, encoding)
        return load_settings(tmp_path / "handrail.toml")

    return load


def test_paths_are_relative_to_the_file_and_the_environment_wins(load, tmp_path, monkeypatch):
    monkeypatch.setenv("HANDRAIL_TELEGRAM__TOKEN", "2:from-env")
    monkeypatch.setenv("HANDRAIL_ROLES__OPERATOR", "telegram:1, slack:U2")
    monkeypatch.setenv("HANDRAIL_ROLES__FINANCE", '["telegram:3"]')
    monkeypatch.setenv("HANDRAIL_SOMETHING_OF_MINE", "1")
    settings = load(WHOLE)
    assert settings.records.path == tmp_path / "data" / "handrail.db"
    assert (settings.telegram.token.get_secret_value(), settings.telegram.api_url) == (
        "2:from-env",
        "http://127.0.0.1:1",
    )
    assert settings.roles == {
        "member": ["telegram:1001", "slack:U01AB"],
        "operator": ["telegram:1", "slack:U2"],
        "finance": ["telegram:3"],
    }
    assert sorted(settings.secrets()) == ["2:from-env", "xapp-1", "xoxb-1"]


def test_a_file_saved_on_windows_reads_the_same(load):
    assert load(WHOLE.replace("\n", "\r\n"), "utf-8-sig").model_dump() == load(WHOLE).model_dump()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('databse = "x.db"', "databse is not a setting. Did you mean database?"),
        ('[telegram]\ntokn = "1:SECRET"', "line 2: telegram.tokn is not a setting. Did you mean telegram.token?"),
        (
            '[telegram]\napi_url = "http://x"',
            "telegram.token is missing. Add it under [telegram], or set HANDRAIL_TELEGRAM__TOKEN",
        ),
        (
            '[telegram]\ntoken = "1:SECRET"\nlanguage = "zh"',
            "language is under [telegram]. Move it above",
        ),
        ('[slack]\nbot_token = ["SECRET"]', "slack.bot_token: Input should be a valid string"),
        ('[roles]\nlanguage = "zh"', "language is under [roles]. Move it above"),
        ('[telegram]\nbot_token = "1:SECRET"', "Did you mean telegram.token?"),
        ('language =\u00a0"zh"', "There is a no-break space there"),
        ("language = “zh”", "There is a left double quotation mark there"),
        ('```toml\nlanguage = "zh"\n```', "Remove the lines that start with ```"),
        ('[temporal]\ntls_server_name = "https://a.test"', "a host name with no scheme"),
        ("[zzz]", "The settings there are: tasks, database"),
        ('language = "fr"', "'en' or 'zh'"),
        (
            "[roles]\nmember = [1001]",
            'line 2: roles.member: 1001 needs its platform, and quotes. Write "telegram:1001"',
        ),
        ("\n[channels]\n# ops\noperator = -100", "line 4: channels.operator: -100 needs its platform"),
        ('database = "C:\\data"', "line 1, column 17). Write a path with /"),
        ('secrets_file = "gone.toml"', "gone.toml: No such file or directory. Run as its owner, or correct"),
        ('[roles]\nrequester = ["telegram:1"]', "another name"),
        ('[channels]\noperator = "#ops"', "Send whoami in the chat"),
        ('[http]\nlisten = "8080"', "a host and a port"),
        ('database = "mysql://me:SECRET@db/x"', "a SQLite file"),
        ('[temporal]\napi_key = "SECRET"', "cannot share a SQLite file"),
        ("language = “en”", "line 1"),
    ],
)
def test_a_bad_setting_names_the_cause_and_the_fix_and_no_secret(load, text, complaint):
    with pytest.raises(SetupError) as error:
        load(text)
    assert complaint in str(error.value)
    assert "SECRET" not in str(error.value)


@pytest.mark.parametrize(
    ("name", "meant"),
    [("HANDRAIL_TELEGRAM_TOKEN", "HANDRAIL_TELEGRAM__TOKEN"), ("HANDRAIL_ROLES_MEMBER", "HANDRAIL_ROLES__MEMBER")],
)
def test_a_misspelt_variable_is_not_ignored(load, monkeypatch, name, meant):
    monkeypatch.setenv(name, "x")
    with pytest.raises(SetupError, match=f"Did you mean {meant}"):
        load("")


TASK = 'from handrail import App\napp = App()\n@app.task("Goal")\nasync def job(run): ...\n'


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"absent.py": None}, "There is no task file"),
        ({"absent_module": None}, "No module named 'absent_module'"),
        ({"empty.py": ""}, "defines no `app`"),
        ({"broken.py": "\n1 / 0"}, "broken.py, line 2: ZeroDivisionError"),
        ({"json.py": TASK, "my-tasks.py": TASK}, "two tasks named job"),
    ],
)
def test_a_bad_task_file_is_named(load, tmp_path, monkeypatch, files, complaint):
    monkeypatch.syspath_prepend(tmp_path / "unused")  # so that sys.path is restored
    for name, text in files.items():
        if text is not None:
            (tmp_path / name).write_text(text)
    with pytest.raises(SetupError, match=complaint):
        load_tasks(load(f"tasks = {list(files)}"))


def test_secrets_come_from_their_own_file_however_they_were_pasted(load, tmp_path):
    (tmp_path / "secrets.toml").write_text('[telegram]\ntoken = " 1:abc def\u00a0"')
    settings = load('secrets_file = "secrets.toml"\n[telegram]\napi_url = "http://127.0.0.1:1"')
    assert (settings.secrets(), settings.telegram.api_url) == (["1:abcdef"], "http://127.0.0.1:1")
    (tmp_path / "secrets.toml").write_text('\n[telegram]\ntokn = "1:abc"')
    with pytest.raises(SetupError, match=r"secrets.toml, line 3: telegram.tokn is not a setting"):
        load('secrets_file = "secrets.toml"\n[telegram]')
