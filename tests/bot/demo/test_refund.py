import pytest

from handrail.bot.demo.publishing.host import Host
from handrail.bot.demo.tasks import demo_app
from handrail.testing import Chat
from tests.support.teams import texts


@pytest.mark.parametrize(
    ("language", "field", "title"),
    [("en", "amount", "Refund 4 on order 1001"), ("zh", "本次退款", "给订单 1001 退款 4")],
)
async def test_a_refund_that_is_cut_is_paid_and_listed_as_cut(tmp_path, language, field, title):
    app = demo_app(tmp_path, Host(tmp_path / "site.zip"), language)
    async with Chat(app, roles={"finance": ["fay"]}, language=language) as chat:
        await chat.say("run refund order=1001 amount=40")
        assert "99999" in texts(await chat.say(f"edit R1 {field}=99999", person="fay"))
        assert (await chat.status()).reviews[0].edit is None
        await chat.say(f"edit R1 {field}=4", person="fay")
        await chat.runtime.approve("R1", (await chat.status()).reviews[0].id, actor="test:fay")
        status = await chat.runtime.wait("R1")
    assert (status.goal, status.verified, status.actions[0].arguments) == (title, True, "1001, 4")
