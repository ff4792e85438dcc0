"""Forms that send a table, and the options that settle how it is read."""

import re
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request
from starlette.datastructures import UploadFile

from statserve.api.http.bodies import MOST_PARTS, Body
from statserve.errors import InvalidInput
from statserve.storage.disk import full_disk_refused
from statserve.tables.table import ReadOptions
from statserve.web.forms.form import Form, Group, entries_of, validated
from statserve.web.forms.inputs import Choice, Entries, Input, Lines

_AUTOMATIC = "Automatic"

READING = Group(
    title="How to read the file",
    summary="Most files need none of this",
    inputs=[
        Input("sheet", "Sheet", "Of a workbook.", placeholder="The first with data"),
        Input("header_row", "Header row", "The row of column names, from 1; 0 for none.", placeholder=_AUTOMATIC),
        Input("delimiter", "Delimiter", "One character, or the word tab or space.", placeholder=_AUTOMATIC),
        Choice("decimal", "Decimal mark", placeholder=_AUTOMATIC, choices={".": "Point: 1.5", ",": "Comma: 1,5"}),
        Choice("date_order", "Date order", placeholder=_AUTOMATIC, choices={"dmy": "Day first", "mdy": "Month first"}),
        Input("encoding", "Encoding", "Such as cp1251.", placeholder=_AUTOMATIC),
        Lines("types", "Column types", "One to a line, such as zip:category. The others are number, boolean and date."),
    ],
)


@dataclass(frozen=True)
class FileForm(Form):
    @property
    def blamed(self) -> Input | None:
        """A refusal ends with its remedy, which names the option."""
        # "level" in a message is a category's level, not the option for intervals.
        options = {each.name: each for each in self.inputs if each.name != "level"}
        words = re.findall(r"'[^']*'|\w+", self.problem.detail if self.problem else "")
        return super().blamed or next((options[word] for word in reversed(words) if word in options), None)

    def read_options(self) -> ReadOptions:
        return validated(ReadOptions, Form([READING], entries=self.entries).spec())


@dataclass(frozen=True)
class Upload:
    entries: Entries
    file: UploadFile | None

    @property
    def filename(self) -> str:
        return (self.file and self.file.filename) or ""

    def body(self) -> Body:
        if self.file is None or not self.filename:
            raise InvalidInput("no_file", "Choose a file first.")
        return Body.of_upload(self.file)


async def _uploaded(request: Request) -> Upload:
    with full_disk_refused():
        fields = await request.form(max_files=1, max_fields=MOST_PARTS)
    file = fields.get("file")
    return Upload(entries_of(fields), file if isinstance(file, UploadFile) else None)


Uploaded = Annotated[Upload, Depends(_uploaded)]
