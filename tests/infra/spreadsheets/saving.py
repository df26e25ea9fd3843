"""Rows, saved in each format."""

import csv
import io

import openpyxl
import xlwt


def as_csv(rows, separator=","):
    saved = io.StringIO()
    csv.writer(saved, delimiter=separator).writerows(rows)
    return saved.getvalue().encode()


def as_xlsx(*sheets):
    book, saved = openpyxl.Workbook(write_only=True), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(saved)
    return saved.getvalue()


def as_xls(rows):
    book, saved = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("transaction")
    for down, row in enumerate(rows):
        for across, value in enumerate(row):
            sheet.write(down, across, value)
    book.save(saved)
    return saved.getvalue()
