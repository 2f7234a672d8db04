import asyncio
import resource
import signal

import aiohttp
import pytest
from aiohttp.test_utils import unused_port

from tests.support.processes import kill_9, logged

pytestmark = pytest.mark.slow

EACH_ONCE_BUT_23 = [str(number) for number in [*range(1, 24), *range(23, 41)]]


@pytest.mark.parametrize("over_http", [False, True], ids=["outbound", "http"])
async def test_kill_9_at_step_23_of_40(here, fake, over_http):
    if over_http:
        listen = f"127.0.0.1:{unused_port()}"
        platform = {fake.platform: fake.settings(f"http://{listen}")}
        here.configure(**platform, roles={"member": [fake.person(1)]}, http={"listen": listen})
    here.hold_at_23()
    serve = await here.serve()
    thread = fake.new_thread(fake.group(1))
    await fake.say("run forty", chat=fake.group(1), thread=thread, mention=True)
    card = await fake.post_with("Now: step-23")
    await fake.say("tasks", chat=card.chat, mention=True)
    await fake.post_with("Tasks")  # so the card is confirmed
    await kill_9(serve)

    await fake.say("whoami")  # while it is down
    serve = await here.spawn("serve")  # its worker may log before it says that it is serving
    restart = await fake.post_with("crashed")
    assert restart.text.endswith("R1 carries on at step-23. 22 of 40 steps were done, and are not run again.")
    assert (restart.chat, restart.thread) == (card.chat, thread)
    await logged(serve, "holding at 23")
    await fake.say("where is it now?", reply_to=card)
    answer = (await fake.post_with("Latest:")).text
    for part in ("Running for", "Now: step-23, attempt 2", "22 of 40 steps done", "Left (planned): step-23, step-24"):
        assert part in answer
    await fake.post_with("You are")

    serve.send_signal(signal.SIGTERM)
    assert b"Shut down cleanly" in (await serve.communicate())[1]
    assert serve.returncode == 0
    here.hold_at_23(False)
    await here.serve()
    assert (await fake.post_with("Total 820")).thread == thread
    await fake.until(lambda: "40 of 40 steps done" in card.text)
    assert here.calls() == sorted([*EACH_ONCE_BUT_23, "23"], key=int)
    done = [event for event in await here.json("history", "R1") if event["kind"] == "step_done"]
    assert [event["detail"]["attempt"] for event in done] == [1] * 22 + [2] + [1] * 17


async def test_kill_9_just_after_the_platform_accepted_a_reply_and_three_restarts(here, fake):
    serve = await here.serve()
    fake.fail("hang", containing="You are")
    await fake.say("help")
    await fake.say("whoami")
    await fake.post_with("You are")
    await kill_9(serve)
    fake.heal()
    for restart in range(3):
        serve = await here.serve()
        # Replies keep their order, so when this one is in the air, all before it are confirmed.
        fake.fail("hang", containing=f"R10{restart}")
        await fake.say(f"status R10{restart}")
        await fake.post_with(f"R10{restart}")
        await kill_9(serve)
        fake.heal()

    def copies(text):
        return ["may be a repeat" in post.text for post in fake.posts if text in post.text]

    assert copies("Ask in your own words") == [False]
    assert copies("You are") == ([False] if fake.platform == "slack" else [False, True])


async def test_a_step_that_kills_the_process_every_time_ends_blocked(here):
    await here.run("start", "fatal")
    await logged(await here.spawn("serve"), "R1 is blocked")
    status = await here.run("status")
    assert "killed twice with only this run in it" in status.out
    assert here.calls() == ["die"] * 3


async def test_a_second_serve_says_why_it_will_not_start_and_the_cli_works_beside_the_first(here):
    here.hold_at_23()
    serve = await here.serve()
    second = await here.run("serve")
    assert (second.code, "already serving" in second.err, "Traceback" in second.err) == (1, True, False)

    assert vars(await here.run("start", "forty")) == {"code": 0, "out": "R1\n", "err": ""}
    await logged(serve, "holding at 23")
    chat = await here.run("chat", typed="run greet name=Ada\nanswer Hello\nstatus R1\n")
    assert "Hello, Ada" in chat.out
    assert "Now: step-23" in chat.out
    listed = await here.json("runs")
    assert [(run["id"], run["task"], run["state"], run["waiting_for"]) for run in listed] == [
        ("R2", "greet", "completed", []),
        ("R1", "forty", "running", []),
    ]

    await kill_9(serve)
    assert "No Handrail service is running" in (await here.run("status", "R1")).err


async def test_a_run_started_from_the_cli_reports_to_a_chat_and_no_token_reaches_the_log(here, fake):
    await here.run("start", "leak", "--chat", fake.group(1))
    serve = await here.spawn("serve")
    log = asyncio.create_task(serve.communicate())
    await fake.post_with("Completed", chat=fake.group(1))
    await fake.say("whoami")
    await fake.post_with("You are")
    serve.terminate()
    text = (await log)[1].decode()
    assert "[redacted]" in text
    assert [secret for secret in fake.secrets if secret in text] == []


async def test_a_refused_token_ends_the_service_with_the_fix(here, fake):
    fake.revoke_token()
    refused = await here.run("serve")
    assert (refused.code, "token" in refused.err, "Traceback" in refused.err) == (1, True, False)


async def test_more_unfinished_connections_than_it_may_open_files(here):
    here.configure(http={"listen": f"127.0.0.1:{(port := unused_port())}"})
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))
    try:
        service = await here.serve()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    flood = [await asyncio.open_connection("127.0.0.1", port) for _ in range(1050)]
    for _, writer in flood:
        writer.write(b"GET /healthz HTTP/1.1\r\nHost:")
    await asyncio.gather(*(reader.read() for reader, _ in flood), return_exceptions=True)
    for _, writer in flood:
        writer.close()
    async with aiohttp.request("GET", f"http://127.0.0.1:{port}/healthz") as response:
        assert response.status == 200
    service.terminate()
    assert len((await service.communicate())[1]) < 1000
