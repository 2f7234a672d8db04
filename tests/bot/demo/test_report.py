import csv
import io
import json
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from handrail.bot.demo.publishing.host import Host
from handrail.bot.demo.reports import task
from handrail.bot.demo.reports.candidate import MAX_CANDIDATE_BYTES, Candidate
from handrail.bot.demo.reports.checking import check_candidate
from handrail.bot.demo.reports.documents import MAX_DOCUMENT_BYTES, SAMPLES, list_folder, read_document
from handrail.bot.demo.reports.rendering import render
from handrail.bot.demo.tasks import demo_app
from handrail.testing import Chat
from tests.support import ROOT

NAMES = list_folder(SAMPLES, None).documents
SAMPLE = (SAMPLES / "candidate.json").read_bytes()
SCOPE = "Structure and source references checked. The facts were not checked."
FILES = ["report.json", "report.tsv", "report.md"]


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SAMPLES, tmp_path / "documents")


@pytest.fixture
async def chat(data):
    async with Chat(demo_app(data, Host(data / "site.zip")), roles={"reviewer": ["rita"]}) as chat:
        yield chat


@pytest.fixture
def reads(monkeypatch):
    counts = Counter()

    def counted(path):
        counts[path.name] += 1
        return read_document(path)

    monkeypatch.setattr(task, "read_document", counted)
    return counts


@pytest.fixture
def problems(tmp_path):
    def problems(content):
        (tmp_path / "given.json").write_bytes(content)
        checked = check_candidate(tmp_path / "given.json", [read_document(SAMPLES / name) for name in NAMES])
        return [] if isinstance(checked, Candidate) else checked.problems

    return problems


def value(text="007", document="2-lease.txt", **where):
    return {"value": text, "document": document, **(where or {"line": 3})}


def record(*values, state="known", name="Unit", **rest):
    return {"name": name, "state": state, "values": list(values), **rest}


def candidate(*records, **rest):
    return json.dumps({"records": records, **rest}).encode()


def delivered(data):
    return {path.name: path.read_bytes() for path in data.glob("reports/R*/*")}


def posted_files(posts):
    return {name: content for post in posts for name, content in post.files.items()}


def text_of(posts):
    return "\n".join(post.text for post in posts)


async def waits_for(chat):
    return [wait.kind for wait in (await chat.status()).waiting_for]


async def timeouts(chat):
    return len([event async for event in chat.runtime.history("R1") if event.kind == "attempt_failed"])


async def test_the_files_that_were_approved_are_delivered_and_not_before(chat, data):
    shown = posted_files(await chat.say("run report"))
    assert (list(shown), delivered(data)) == (FILES, {})
    posts = await chat.press("Approve", person="rita")
    assert delivered(data) == posted_files(posts) == shown
    assert "Verified: compare copies" in text_of(posts)
    assert {entry["state"] for entry in json.loads(shown["report.json"])["records"]} == {"known", "missing", "conflict"}


async def test_nothing_says_that_facts_were_checked(chat):
    assert SCOPE in text_of(await chat.say("run report"))
    assert SCOPE in text_of(await chat.press("Approve", person="rita"))
    for question in ("status", "history", "evidence", "tasks"):
        await chat.say(question)
    files = {name: content.decode() for name, content in posted_files(chat.posts).items()}
    assert SCOPE in files["report.md"] and SCOPE in files["report.json"]
    assert "structure and references only" in files["report.tsv"]
    assert not re.search(r"\bfact", "".join([text_of(chat.posts), *files.values()]).replace(SCOPE, ""), re.IGNORECASE)


async def test_a_rejection_delivers_nothing(chat, data):
    await chat.say("run report")
    await chat.runtime.reject("R1", "Not needed", actor="test:rita")
    await chat.settle()
    assert ((await chat.status()).state, delivered(data)) == ("closed", {})


@pytest.mark.parametrize("revised", [candidate(record(value())), SAMPLE], ids=["changed", "unchanged"])
async def test_a_revision_needs_an_approval_of_its_own(chat, data, reads, revised):
    await chat.say("run report")
    await chat.runtime.request_changes("R1", "Keep only the unit", actor="test:rita")
    assert "“Keep only the unit”" in (await chat.settle())[-1].text
    shown = posted_files(await chat.say("", files={"revised.json": revised}))
    assert (await waits_for(chat), delivered(data)) == (["review"], {})
    await chat.press("Approve", person="rita")
    assert delivered(data) == shown
    assert len(json.loads(shown["report.json"])["records"]) == len(json.loads(revised)["records"])
    assert reads == Counter(NAMES)


@pytest.mark.parametrize("crash", [Chat.crash_before, Chat.crash_after])
async def test_a_crash_while_delivering_delivers_once(chat, data, crash):
    shown = posted_files(await chat.say("run report"))
    crash(chat, "deliver")
    await chat.press("Approve", person="rita")
    await chat.advance(60)
    assert (await chat.status()).state == "completed"
    assert (len(list((data / "reports").iterdir())), delivered(data)) == (1, shown)


async def test_a_copy_that_differs_blocks_the_run(chat, data, monkeypatch):
    rename = Path.rename

    def damaging(draft, target):
        (draft / "report.md").write_text("something else")
        return rename(draft, target)

    await chat.say("run report")
    monkeypatch.setattr(Path, "rename", damaging)
    await chat.press("Approve", person="rita")
    status = await chat.status()
    assert (status.state, status.reason.cause) == ("blocked", "evidence_missing")


async def test_a_delivery_that_cannot_be_written_is_resumed(chat, data):
    data.mkdir()
    (data / "reports").write_text("in the way")
    shown = posted_files(await chat.say("run report"))
    assert "cannot write" in text_of(await chat.press("Approve", person="rita"))
    (data / "reports").unlink()
    await chat.say("resume")
    assert delivered(data) == shown


async def test_once_is_once_across_a_restart_and_for_each_run(chat, data, reads):
    await chat.say("run report timeout=once")
    assert reads == Counter(NAMES[:3])
    await chat.restart(demo_app(data, Host(data / "site.zip")))
    await chat.advance(60)
    assert (await timeouts(chat), reads, await waits_for(chat)) == (1, Counter(NAMES), ["review"])
    await chat.say("run report timeout=once")
    assert await waits_for(chat) == ["retry"]


@pytest.mark.slow
async def test_three_tries_is_the_limit_across_restarts(chat, data, reads):
    await chat.say("run report timeout=always")
    for _ in range(4):
        await chat.crash()
        await chat.restart(demo_app(data, Host(data / "site.zip")))
        await chat.advance(0.6)
    await chat.advance(3600)
    assert ((await chat.status()).state, await timeouts(chat), reads) == ("blocked", 3, Counter(NAMES[:3]))
    assert "has failed 3 times" in text_of(chat.posts)


async def test_litter_and_the_candidate_are_not_documents(chat, folder, reads):
    for name in (".DS_Store", "._1-plan.txt", "Thumbs.db", "desktop.ini", "~$plan.docx", "1-plan.txt~", "mine.json"):
        (folder / name).write_bytes(b"\xff")
    (folder / "__MACOSX").mkdir()
    posts = await chat.say(f"run report folder={folder}", files={"mine.json": candidate(record(value()), title="Mine")})
    assert posted_files(posts)["report.md"].startswith(b"# Mine\n")
    assert reads == Counter(NAMES)


@pytest.mark.parametrize(
    ("count", "message"), [(0, "has 0. Add 6"), (5, "has 5. Add 1"), (7, "has 7. Move 1 out"), (40, "over 12")]
)
async def test_a_folder_must_have_six_documents(chat, tmp_path, reads, count, message):
    for number in range(count):
        (tmp_path / f"{number}.txt").write_text("text")
    assert message in text_of(await chat.say(f"run report folder={tmp_path}"))
    assert not reads


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("café".encode("cp1252"), "is not UTF-8 text. Save it"),
        ("text".encode("utf-16-le"), "is not plain text. Save it"),
        (b"x" * (MAX_DOCUMENT_BYTES + 1), "is over the limit of 100,000 bytes"),
    ],
    ids=["cp1252", "utf-16", "large"],
)
async def test_a_refused_document_is_the_only_one_read_again(chat, folder, reads, content, message):
    (folder / NAMES[2]).write_bytes(content)
    assert f'"{NAMES[2]}" {message}' in text_of(await chat.say(f"run report folder={folder}"))
    shutil.copy(SAMPLES / NAMES[2], folder)
    await chat.say("resume")
    assert (await waits_for(chat), reads) == (["review"], Counter([*NAMES, NAMES[2]]))


async def test_files_saved_on_windows_give_the_same_bytes(chat, folder):
    for path in folder.iterdir():
        path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    plain = posted_files(await chat.say("run report"))
    assert posted_files(await chat.say(f"run report folder={folder}")) == plain != {}


async def test_a_candidate_is_asked_for_until_it_fits_what_was_read(chat, folder, reads):
    (folder / "candidate.json").unlink()
    assert "Send the candidate" in text_of(await chat.say(f"run report folder={folder}"))
    (folder / "2-lease.txt").write_text("unit 008")
    posts = await chat.say("", files={"a.json": candidate(record(value(quote="unit 008")))})
    assert 'Record 1 ("Unit"), value 1: the quote "unit 008" is not in "2-lease.txt"' in text_of(posts)
    shutil.rmtree(folder)
    await chat.restart()
    await chat.say("", files={"b.json": SAMPLE})
    assert (await waits_for(chat), reads) == (["review"], Counter(NAMES))


async def test_many_problems_fit_one_question(chat):
    records = [record(value(document="x" * 900), name=f"{number} {'n' * 200}") for number in range(100)]
    text = text_of(await chat.say("run report", files={"a.json": candidate(*records)}))
    assert f"And {100 - text.count('is not a document that was read')} more." in text
    assert await waits_for(chat) == ["input"]


INVALID = [
    (b'{"records": [],}', "not valid JSON at line 1"),
    (b"[" * 100_000, "nested too deeply"),
    (b" " * (MAX_CANDIDATE_BYTES + 1), "over the limit of 200,000 bytes"),
    (SAMPLE.decode().encode("utf-16"), "is not UTF-8 text"),
    (b"[]", 'it must be an object, in braces, with the keys "title", "records"'),
    (b'{"records": [{"name": "a", "state": "known", "state": "missing"}]}', '"a" has the key "state" twice'),
    (candidate(), '"records" is empty'),
    (candidate(*[record(state="missing")] * 501), "has 501 entries, and the limit is 500"),
    (candidate("Unit"), "Record 1: it must be an object"),
    (candidate({"name": "Unit"}), 'Record 1 ("Unit"): "state" is absent'),
    (candidate(record(state="unsure")), '"state" must be "known", "missing" or "conflict"'),
    (candidate(record(value(), notes="x")), '"notes" is not a known key. Use only "name", "state", "values", "note"'),
    (candidate(record(value(" "))), 'value 1: "value" is blank'),
    (candidate(record(value(None))), '"value" must be text'),
    (candidate(record(value("a\x1b"))), "control character U+001B"),
    (candidate(record(value(), name="\ud83d")), '"name" has half of a \\u pair'),
    (candidate(record(value("x" * 1001))), "over the limit of 1,000 characters"),
    (candidate(record(value(line=True))), '"line" must be a whole number'),
    (candidate(record(value(line=0))), '"line" must be a whole number'),
    (candidate(record()), 'this has 0. Correct "values", or set "state" to "missing"'),
    (candidate(record(value(), value("8"))), 'set "state" to "conflict"'),
    (candidate(record(value(), state="missing")), "a missing record has no values"),
    (candidate(record(value("a b"), value(" a  b"), state="conflict")), "at least two differing values"),
    (candidate(record(value()), record(value())), 'Record 2 ("Unit"): record 1 has the same name'),
    (candidate(record(value(document="candidate.json"))), 'is not a document that was read. Use one of: "1-plan.txt"'),
    (candidate(record(value(line=None))), 'Add "line", "quote" or both'),
    (candidate(record(value(line=6))), "has no line 6. Give a line from 1 to 5"),
    (candidate(record(value(line=2))), 'line 2 of "2-lease.txt" is blank'),
    (candidate(record(value(quote="86 tools"))), 'the quote "86 tools" is not in "2-lease.txt"'),
    (candidate(record(value(line=2, quote="The library"))), 'not line 2. Set "line" to 3'),
    (candidate(record(value(line=4, quote="unit 007"))), 'not line 4. Set "line" to 3'),
]


@pytest.mark.parametrize(("content", "message"), INVALID, ids=[message for _, message in INVALID])
def test_an_invalid_candidate_is_explained(problems, content, message):
    [problem] = problems(content)
    assert message in problem


def test_one_fault_does_not_hide_another(problems):
    found = problems(candidate(record(value(line=9)), record(state="?", name="Rent")))
    assert [problem.partition(":")[0] for problem in found] == ['Record 1 ("Unit"), value 1', 'Record 2 ("Rent")']


def test_a_quote_may_be_wrapped_or_repeated(problems):
    wrapped = value(document="5-minutes.txt", line=3, quote="to move the opening")
    assert problems(candidate(record(wrapped, value(line=5, quote="The")))) == []


def test_a_state_may_be_capitalised(problems):
    assert problems(candidate(record(value(), state="Known "))) == []


def test_the_manuals_candidate_fits_the_samples(problems):
    manual = (ROOT / "docs" / "report-demo.md").read_text()
    assert problems(re.search(r"```json\n(.*?)```", manual, re.DOTALL)[1].encode()) == []


async def test_a_number_keeps_its_spelling(chat):
    content = candidate(record(value("NUMBER"))).replace(b'"NUMBER"', b"1.10")
    report = json.loads(posted_files(await chat.say("run report", files={"a.json": content}))["report.json"])
    assert report["records"][0]["values"][0]["value"] == "1.10"


def rendered(text):
    entry = record(value(text, text, quote=text), name=text, note=text)
    return render(Candidate(title=text, records=[entry]), [text])


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        *((text, f"'{text}") for text in ("=1+1", "+A1", "-A1", "@SUM(A:A)", " =A1", "＝A1", '"=A1"', "#N/A", "'a")),
        *((text, f"'{text}") for text in ("007", "1e5", "2031-04-12", "March 3", "三月三日", "TRUE", "1" * 20)),
        *((text, text) for text in ("plain words", 'a "b", c', "工具")),
        ("\t=A1", "'⇥=A1"),
        ("a\r\n=b\r=c\n=d", "a↵=b↵=c↵=d"),
    ],
)
def test_text_stays_text_in_the_tsv(text, cell):
    files = rendered(text)
    [row] = csv.DictReader(io.StringIO(files["report.tsv"].removeprefix("\ufeff")), dialect="excel-tab")
    assert {row[column] for column in ("name", "value", "document", "quote", "note")} == {cell}
    assert [line.count("\t") for line in files["report.tsv"].splitlines()] == [7, 7]
    assert json.loads(files["report.json"])["records"][0]["name"] == text


@pytest.mark.parametrize(
    "text", ["a | b", "a \\| b\\", "**a** _b_ `c` ~~d~~", "![a](b) [c](d)", "<b>a</b> &amp;", "a\n# b\n\n- c", "a #"]
)
def test_text_stays_text_in_the_markdown(text):
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(rendered(text)["report.md"])
    inlines = [token.children for token in tokens if token.children]
    assert {child.content for children in inlines for child in children if child.type != "text"} <= {"<br>"}
    shown = ["".join(child.content for child in children).replace("<br>", "\n") for children in inlines]
    assert shown.count(text) == 6  # the title and five cells
