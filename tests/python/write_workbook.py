"""Writes tests/fixtures/data/sheets.xlsx with openpyxl. Each sheet has one habit of real workbooks."""

from datetime import date, datetime, time, timedelta
from pathlib import Path

from openpyxl import Workbook

HEADER = ["text", "intent", "weight"]
SHEETS = {
    "Read me": [["How to label"], ["text", "What the customer wrote"]],
    "Titled": [["Intents, as of March"], [], [None, *HEADER], [None, "007", "rate_book", 1.234], [], [None, 42, "Play Music", "2,5"]],
    "Merged": [HEADER, ["a", "rate_book", 1], ["b", None, 2]],
    "Unlabelled": [HEADER, ["a", "rate_book", 1], ["b", "#N/A", 2]],
    "Broken": [HEADER, ["a", "rate_book", "#DIV/0!"]],
    "Formula": [HEADER, ["=1+1", "rate_book", 1]],
    "Repeated": [HEADER, ["a", "rate_book", 1], HEADER],
    "Types": [
        ["day", "moment", "clock", "flag", "card", "span"],
        [date(2026, 3, 4), datetime(2026, 3, 4, 13, 30, 5), time(9, 15), True, 4111111111111111, timedelta(hours=30)],
    ],
}

book = Workbook()
book.remove(book.active)
for name, rows in SHEETS.items():
    sheet = book.create_sheet(name)
    for row in rows:
        sheet.append(row)
book["Merged"].merge_cells("B2:B3")
book["Read me"]["XFD1048576"] = "far away"
book.save(Path(__file__).parent.parent / "fixtures/data/sheets.xlsx")
