import csv
import io
import re
from functools import partial

from hypothesis import example

from handrail import Run
from handrail.bot.maintenance import review_export
from handrail.storage.database import database_at
from tests.system.fuzz.searching import for_all, made_of

cells = made_of("=1+1", "+A1", "-2", "@SUM(A1)", "＝1", ";", "\t", "\r\n", '"', " ", "12e3", "007", "word", most=5)


def test_the_export_keeps_every_word_and_no_cell_is_a_formula(loop, app, database, clock):
    @app.task("Post")
    async def post(run: Run, text: str) -> None:
        await run.review("post", text, by="editor")

    async def decide(content, comment):
        clock.advance(1)
        run = await runtime.start("post", {"text": content})
        await runtime.wait(run)
        await runtime.reject(run, comment, actor="test:ed")
        await runtime.wait(run)

    def ink(text):
        return re.sub(r"['\0\s]", "", text)

    @for_all(cells.map("{}x".format), cells)
    @example("007", "12e3")
    def search(content, comment):
        loop.run(decide(content, comment))
        database_at(database).read(partial(review_export.export, file := io.StringIO(newline=""), clock.now()))
        [row] = csv.DictReader(io.StringIO(file.getvalue(), newline=""))
        assert tuple(row) == review_export.COLUMNS
        assert (ink(row["content"]), ink(row["comment"])) == (ink(content), ink(comment))
        for cell in row.values():
            # A spreadsheet may split at any of these, and drops the zeros that lead a number.
            assert not re.search(r'(^\s*|[;\t\r\n][ "]*)[-=+@]', cell) and not re.fullmatch("[0-9]+(e[0-9]+)?", cell)

    runtime = loop.enter(app.open(database, clock=clock))
    search()
