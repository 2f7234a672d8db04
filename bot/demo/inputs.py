from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, DirectoryPath

# The path is made absolute, so that the run means the same folder after a restart from somewhere else.
Folder = Annotated[DirectoryPath, AfterValidator(Path.resolve)]
