"""A question gets its own answer first, about the right runs, and changes nothing."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[4]

# The message, the runs that its reply names, and words in the reply's first three lines.
ENGLISH = [
    ("did the backup finish?", "R1", "Yes. It completed"),
    ("when will it finish?", "R8", "About 9 min more, at its pace so far: 4,200 of 10,000"),
    ("ETA on R8?", "R8", "About 9 min more"),
    ("why is the refund stuck?", "R5", "It is not known whether pay took effect"),
    ("why did the invoice sync fail", "R3", "the ERP token has expired"),
    ("who needs to approve the contract?", "R7", "test:dana (legal) to approve"),
    ("what needs me?", "R5 R6", "2 need you"),
    ("is anything blocked?", "R5", "Yes. 1 blocked"),
    ("has the newsletter gone out?", "R6", "No. Waiting"),
    ("did the money for 1017 go out?", "R5", "Not known. “pay” was sent once"),
    ("what's the receipt for 1009?", "R2", "re_1009"),
    ("what's going on with 1009?", "R2", "Completed"),
    ("what failed today?", "R3 R5", "1 failed today, and 1 is blocked."),
    ("show me all the refunds", "R2 R5", "2 runs"),
    ("what has sam started?", "R2 R3 R6", "3 runs"),
    ("how many are still open?", "R5 R6 R7 R8", "4 open"),
    ("who started the newsletter?", "R6", "Started by test:sam, today at 14:00"),
    ("who stopped the reindex?", "R4", "Stopped by test:otto"),
    ("who approved 1009?", "R2", "Approved by test:fay"),
    ("how long did the backup take?", "R1", "12 min"),
    ("what should I do about 1017?", "R5", "Look it up by the reference"),
    ("is it safe to retry 1017?", "R5", "No. “pay” may already have taken effect"),
    ("is it safe to retry the sync?", "R3", "Yes. Resume carries on"),
    ("when is the next sales report?", "", "2027-01-14 09:00 UTC, in 18 h"),
    ("did all the refunds go through?", "R2 R5", "No. 2 runs: 1 blocked, 1 completed."),
    ("did 1009 and 1017 go through?", "R2 R5", "Yes."),
    ("did the backup run yesterday?", "R1", "Not yesterday. It completed"),
    ("did sam start the backup?", "R1", "\nNo. Started by you"),
    ("will the import be done in 30 minutes?", "R8", "\nAbout 9 min more"),
    ("what failed on 2027-01-13?", "R3 R5", "1 failed on 2027-01-13"),
    ("what failed on Jan 12?", "", "Nothing failed on 2027-01-12."),
    ("refunds over 50", "", "I cannot pick runs that way."),
    ("how much did we refund today?", "R2 R5", "2 runs today"),
    ("I haven't checked if 1017 went through", "R5", "Look it up by the reference"),
    ("when is the next deploy?", "", "It has no schedule."),
    ("approve the payroll", "", "I have no run that mentions “payroll”."),
    ("run the payroll again", "", "I have no run that mentions “payroll”."),
    ("is order 1002 refunded?", "", "I have no run that mentions 1002."),
    ("did the Globex contract go out?", "", "I have no run that mentions “Globex”."),
]
CHINESE = [
    ("客户名单是不是卡住了", "R8", "正在运行"),
    ("已经导入多少条了", "R8", "4,200"),
    ("午饭前能导完吗", "R8", "大约还要 9 分钟"),
    ("ERP 那个报的什么错", "R3", "the ERP token has expired"),
    ("在等谁", "R6 R7", "test:dana"),
    ("通讯邮件卡在谁那儿", "R6", "在等你"),
    ("我的待办有哪些", "R5 R6", "2 个"),
    ("1017 会不会重复退款了", "R5", "1 次"),
    ("订单 1017 怎么样了", "R5", "受阻"),
    ("备份文件放哪了", "R1", "backups/0113.sql"),
    ("所有退款都成功了吗", "R2 R5", "不是。"),
    ("王五的退款到账了吗", "", "王五"),
    ("备份是几点跑的", "R1", "10:00"),
    ("销售日报下次什么时候跑", "", "2027-01-14 09:00"),
]


def named(post):
    return set(re.findall(r"\bR[0-9]+\b", post.text))


def opening(post):
    return "\n".join([line for line in post.text.splitlines() if line][:3])


@pytest.mark.parametrize("cases", [ENGLISH, CHINESE], ids=["en", "zh"])
@pytest.mark.slow
async def test_the_answer_comes_first_and_is_about_the_right_runs(company, cases):
    before, wrong = await company.states(), {}
    for message, runs, words in cases:
        await company.forget_the_conversation()
        reply = await company.ask(message)
        if named(reply) != set(runs.split()) or words not in opening(reply):
            wrong[message] = reply.text
    assert wrong == {}
    assert await company.states() == before


async def test_the_whole_status_is_behind_details(company):
    answer = await company.ask("why did the invoice sync fail?")
    [details] = await company.press("Details", answer, person="me")
    assert "Latest:" not in answer.text and "Latest:" in details.text


async def test_it_and_a_bare_why_mean_the_run_just_discussed(company):
    assert named(await company.ask("how's the import going?", "when will it finish?")) == {"R8"}
    assert "otto" in (await company.ask("what about the reindex", "why?")).text
    assert named(await company.ask("who started it?", person="sam")) == {"R4"}


async def test_a_fragment_asks_what_the_question_before_it_did(company):
    assert "Started by you" in (await company.ask("who started the newsletter?", "and the contract?")).text
    assert (await company.ask("what failed today?", "and yesterday?")).text == "Nothing failed yesterday."
    assert "1 failed today" not in (await company.ask("what failed yesterday?", "help", "and today?")).text


@pytest.mark.parametrize("message", ["catch me up", "today", "give me a summary of today", "给我汇总一下今天的情况"])
async def test_a_catch_up_has_what_finished_what_failed_and_what_needs_you(company, message):
    assert {"R1", "R2", "R3", "R5", "R6"} <= named(await company.ask(message))


async def test_yes_is_said_only_of_what_the_records_show(company):
    for question in ("was the backup encrypted?", "was 1009 rejected?", "did the backup include the logs?"):
        reply = await company.ask(question)
        assert "It completed" in reply.text and "Yes" not in reply.text, question


@pytest.mark.parametrize(("message", "words"), [("what can you do?", "Hello!"), ("你好", "你好")])
async def test_a_greeting_offers_the_tasks_as_buttons(company, message, words):
    hello = await company.ask(message)
    assert hello.text.startswith(words)
    [offer] = await company.press("Back up the database", hello, person="me")
    assert "Back up the database" in offer.text and len(await company.states()) == 8


async def test_find_looks_in_goals_and_receipts(company):
    assert [named(await company.ask(f"find {words}")) for words in ("re_1009", "refund", "zebra")] == [
        {"R2"},
        {"R2", "R5"},
        set(),
    ]


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_messages_that_the_rules_were_tuned_on_are_still_answered():
    command = [sys.executable, "benchmarks/questions.py", "benchmarks/data/questions/development"]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert float(re.search(r"All +([0-9.]+)%", printed)[1]) >= 97
    assert "Runs changed unasked: 0" in printed
