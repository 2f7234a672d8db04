import pytest

from handrail.adapters.errors import Refused
from handrail.adapters.messages import Attachment, Message, Upload
from tests.adapters.rigs import card, rig_fixture

terminal = rig_fixture("terminal")


async def test_escape_sequences_and_rich_markup_stay_text(terminal):
    [post] = await terminal.send(card("\x1b[2J\x1b]0;title\x07[bold red]x[/]\rover"))
    assert post.text == "�[2J�]0;title�[bold red]x[/]�over"


async def test_a_file_cannot_be_saved_outside_its_folder(terminal):
    [post] = await terminal.send(card(files=(Attachment("../../up.txt", b"1"),)))
    assert ".." not in post.text
    assert post.files == {"up.txt": b"1"}


async def test_an_attached_file_is_read_from_its_path(terminal, tmp_path):
    upload = Upload("a.txt", 1, str(tmp_path / "a.txt"))
    with pytest.raises(Refused, match="No such file"):
        await terminal.adapter.download(upload)
    (tmp_path / "a.txt").write_text("a")
    assert await terminal.adapter.download(upload) == b"a"


async def test_a_number_with_no_button_is_an_ordinary_message(terminal):
    terminal.listen()
    await terminal.chat.say("#3")
    heard = await terminal.inbox.next()
    assert isinstance(heard, Message)
    assert heard.text == "#3"
