from datetime import UTC, datetime
from typing import Any

from django import forms
from django.conf import settings
from django.utils import timezone
from django.utils.translation import get_language
from django.utils.translation import gettext_lazy as _

from bookstore.integrations.importers.cells import sanitize_text
from bookstore.integrations.importers.options import Options, parse_status_mapping
from bookstore.integrations.importers.workbook import format_size_error
from bookstore.integrations.uploads import save_with_upload
from bookstore.models import OrderImport

DETECT_CHOICE = ("", _("As the file shows"))


class UploadForm(forms.Form):
    """Each label names the command-line option, because error messages refer to it."""

    file = forms.FileField(label=_("Order file (CSV or .xlsx)"))
    # The file's modification time in milliseconds, set by upload.js.
    modified = forms.IntegerField(required=False, widget=forms.HiddenInput)
    encoding = forms.ChoiceField(
        label=_("Encoding (--encoding)"),
        required=False,
        choices=[
            (Options.encoding, "UTF-8"),
            ("cp1254", _("Turkish Excel (cp1254)")),
            ("cp1252", _("Western Excel (cp1252)")),
            ("utf-16", _("Unicode text (utf-16)")),
        ],
    )
    date_order = forms.ChoiceField(
        label=_("03/04/2026 is (--date-order)"),
        required=False,
        choices=[
            DETECT_CHOICE,
            ("day-first", _("3 April (day-first)")),
            ("month-first", _("March 4 (month-first)")),
        ],
    )
    decimal = forms.ChoiceField(
        label=_("Decimal mark (--decimal)"),
        required=False,
        choices=[DETECT_CHOICE, ("point", _("Point: 1,450.00")), ("comma", _("Comma: 1.450,00"))],
    )
    statuses = forms.CharField(
        label=_("The shop's own statuses, one a line (--status)"),
        required=False,
        max_length=2000,
        widget=forms.Textarea({"rows": 2, "placeholder": "kargoda=shipped"}),
    )
    export_time_stated = forms.BooleanField(
        label=_("I exported this file just now (--exported-at now)"), required=False
    )

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.max_bytes = settings.IMPORT_MAX_MEGABYTES * 1_000_000
        attributes = {"data-max-bytes": self.max_bytes, "data-too-large": format_size_error()}
        self.fields["file"].widget.attrs.update(attributes, accept=".csv,.tsv,.txt,.xlsx")

    def clean_file(self) -> Any:
        if (file := self.cleaned_data["file"]).size > self.max_bytes:
            raise forms.ValidationError(format_size_error())
        return file

    def clean_statuses(self) -> dict[str, str]:
        lines = filter(str.strip, self.cleaned_data["statuses"].splitlines())
        try:
            return dict(map(parse_status_mapping, lines))
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None

    def save_import(self, *, dry_run: bool, user_id: int | None) -> OrderImport:
        options = dict(self.cleaned_data)
        file, modified, now = options.pop("file"), options.pop("modified"), timezone.now()
        options["encoding"] = options["encoding"] or Options.encoding
        has_mtime = (
            not options["export_time_stated"] and 0 < (modified or 0) < 1000 * now.timestamp()
        )
        job = OrderImport(
            name=sanitize_text(file.name),
            dry_run=dry_run,
            options=options,
            language=get_language() or settings.LANGUAGE_CODE,
            exported_at=datetime.fromtimestamp(modified / 1000, UTC) if has_mtime else now,
            created_by_id=user_id,
        )
        save_with_upload(job, file)
        return job
