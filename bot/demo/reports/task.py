from pathlib import Path
from secrets import token_hex

from handrail.bot.demo.inputs import Folder
from handrail.bot.demo.language import demo_task, message, samples
from handrail.bot.demo.reports import questions
from handrail.bot.demo.reports.candidate import Candidate
from handrail.bot.demo.reports.checking import check_candidate
from handrail.bot.demo.reports.delivery import Deliveries
from handrail.bot.demo.reports.documents import SAMPLES, Document, list_folder, read_document
from handrail.bot.demo.reports.rendering import render, scope, tally
from handrail.bot.demo.reports.timeouts import Timeout, time_out
from handrail.runtime.app import App
from handrail.runtime.errors import ChangesRequested
from handrail.runtime.run import Run
from handrail.runtime.values.files import File

TRIES = 3
SECONDS_A_TRY = 30
# The fourth document is the slow one, so that some reads have finished and some are still to come.
SLOW_DOCUMENT = 3


def add_report_task(app: App, data: Path) -> None:
    deliveries = Deliveries(data / "reports")

    @demo_task(app)
    async def report(
        run: Run, folder: Folder | None = None, candidate: File | None = None, timeout: Timeout = "no"
    ) -> list[File]:
        run.plan("label", "list", "read", "check structure", "approve", "deliver", "compare copies")
        source = folder or samples("report", SAMPLES)
        # Run ids start again if the database is deleted, so an id alone could collide with an older run's files.
        label = await run.step("label", lambda: f"{run.id}-{token_hex(3)}")
        listing = await run.step("list", list_folder, source, candidate.name if candidate else None)
        documents = await _read_all(run, source, listing.documents, timeout, data / "timeouts" / label)
        in_folder = source / listing.candidate if listing.candidate else None
        first = candidate or in_folder or await run.ask("candidate", questions.for_a_first(), File)
        files = await _approved_files(run, first, documents)
        await run.act("deliver", deliveries.deliver, label, *files, check=deliveries.find, timeout=10, settle=0)
        await run.verify("compare copies", deliveries.match, label, *files)
        # History clips long lines, so the statement of what was not checked comes before the path.
        await run.say("\n".join([scope(), message("demo_report.delivered", folder=deliveries.folder / label)]))
        return files


async def _read_all(run: Run, folder: Path, names: list[str], timeout: Timeout, marker: Path) -> list[Document]:
    def read(name: str) -> Document:
        if name == names[SLOW_DOCUMENT]:
            time_out(timeout, marker)
        return read_document(folder / name)

    async def read_one(run: Run, name: str) -> Document:
        return await run.step("text", read, name, attempts=TRIES, timeout=SECONDS_A_TRY)

    return [outcome.result for outcome in await run.each("read", names, read_one, limit=1) if outcome.result]


async def _approved_files(run: Run, source: File | Path, documents: list[Document]) -> list[File]:
    while True:
        candidate = await _valid_candidate(run, source, documents)
        texts = render(candidate, [document.name for document in documents])
        files = [await run.save(name, text) for name, text in texts.items()]
        fields = {"title": candidate.title, "records": tally(candidate), "scope_label": scope(), "files": files}
        content = {message(f"demo_report.{name}"): value for name, value in fields.items()}
        try:
            await run.review("approve", content, by="reviewer")
        except ChangesRequested as request:
            source = await run.ask("candidate", questions.for_a_revision(request.comment), File)
        else:
            return files


async def _valid_candidate(run: Run, source: File | Path, documents: list[Document]) -> Candidate:
    while True:
        checked = await run.step("check structure", check_candidate, source, documents)
        if isinstance(checked, Candidate):
            return checked
        source = await run.ask("candidate", questions.for_a_correction(source.name, checked), File)
