"""Small files to read."""

import io
import zipfile

import xlsxwriter

from tests.direct import read


def cells(data, expected=None, **options):
    return read(data, expected, **options).frame.to_dict(as_series=False)


def said(table):
    return " ".join(note.message for note in table.notes)


def workbook(merged=(), **sheets):
    """A cell may be a pair of a value and its number format. `merged` has ranges such as A2:A4."""
    out = io.BytesIO()
    with xlsxwriter.Workbook(out, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for place in merged:
                sheet.merge_range(place, None)
            for i, row in enumerate(rows):
                for j, cell in enumerate(row):
                    value, style = cell if isinstance(cell, tuple) else (cell, None)
                    sheet.write(i, j, value, style and book.add_format({"num_format": style}))
    return out.getvalue()


def zipped(members):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return out.getvalue()
